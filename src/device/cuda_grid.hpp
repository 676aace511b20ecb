#pragma once

#include <cuda_runtime_api.h>

#include "stint/device/pass.hpp"

/// How a pass is spread over the threads of a GPU.
namespace stint::cuda_grid {

inline constexpr int kThreadsPerBlock = 256;

template <typename Kind>
int64_t blocks_for(const Kind& pass) {
  return divide_up(pass.items() * Kind::kTeam, kThreadsPerBlock);
}

template <typename Kind>
STINT_HOST_DEVICE void run_thread(const Kind& pass, int64_t items, int64_t block, int thread) {
  const int64_t number = (block * kThreadsPerBlock) + thread;
  if (number / Kind::kTeam >= items) return;
  pass(number / Kind::kTeam,
       passes::TeamMember{static_cast<int>(number % Kind::kTeam), Kind::kTeam});
}

cudaError_t launch(const Pass& pass, cudaStream_t stream);

}  // namespace stint::cuda_grid
