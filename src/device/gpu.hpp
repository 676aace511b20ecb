#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace stint {

/// The GPUs that this process sees.
struct GpuList {
  /// Unique in a cluster, in the order of their indices.
  std::vector<std::string> ids;
  /// The reason, if `ids` is empty.
  std::string why_none;
};

/// Throws Error if there is a driver, but it cannot list them.
GpuList list_gpus();

/// If it is set, GPUs take their memory from this instead of from CUDA. It throws OutOfMemory.
inline Memory (*gpu_allocator)(size_t bytes, int index) = nullptr;

/// Makes it the calling thread's GPU, for libtorch too.
std::unique_ptr<Device> open_gpu(int index);

/// The version of the CUDA toolkit that built this. Empty in a build without CUDA.
std::string cuda_version();

}  // namespace stint
