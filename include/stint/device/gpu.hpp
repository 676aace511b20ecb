#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stint/device/device.hpp"

namespace stint {

/// The GPUs that this process sees.
struct GpuList {
  /// Unique in a cluster, in the order of their indices.
  std::vector<std::string> ids;
  /// If there are none.
  std::string why_none;
};

/// Throws Error if there is a driver, but it cannot tell.
GpuList list_gpus();

/// Makes it the calling thread's GPU, for libtorch too.
std::unique_ptr<Device> open_gpu(int index);

/// Of the toolkit that built this. Empty in a build without CUDA.
std::string cuda_version();

}  // namespace stint
