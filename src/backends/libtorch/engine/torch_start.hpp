#pragma once

#include "backends/libtorch/engine/torch_device.hpp"

/// Sets libtorch up for the whole process.
namespace stint {

struct ComputeSettings {
  int threads = 1;
  /// Matrix multiplications in fp32 on a GPU then keep only 10 bits of each mantissa.
  bool tf32 = false;
  /// If not, libtorch takes its fastest kernels, and two launches may differ.
  bool deterministic = true;
};

/// Call it on the main thread, before making a model.
void configure_compute(const ComputeSettings& settings);

/// Makes the tensors that every lane frees and allocates again reuse the same memory.
/// `configure_compute` calls it.
void install_tensor_allocator();

/// Readies libtorch to compute on a device. Throws InputError if this build of it cannot.
c10::Device open_torch_device(const Device& device);

}  // namespace stint
