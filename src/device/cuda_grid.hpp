#pragma once

#include <cuda_runtime_api.h>

#include "device/kernel.hpp"

/// How a kernel is spread over the threads of a GPU.
namespace stint::cuda_grid {

inline constexpr int kThreadsPerBlock = 256;

template <typename Kind>
int64_t blocks_for(const Kind& kernel) {
  return divide_up(kernel.items() * Kind::kGroupSize, kThreadsPerBlock);
}

template <typename Kind>
STINT_HOST_DEVICE void run_thread(const Kind& kernel, int64_t items, int64_t block, int thread) {
  const int64_t number = (block * kThreadsPerBlock) + thread;
  if (number / Kind::kGroupSize >= items) return;
  kernel(number / Kind::kGroupSize,
         kernels::GroupMember{static_cast<int>(number % Kind::kGroupSize), Kind::kGroupSize});
}

cudaError_t launch(const Kernel& kernel, cudaStream_t stream);

}  // namespace stint::cuda_grid
