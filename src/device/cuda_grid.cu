#include "cuda_grid.hpp"

namespace stint::cuda_grid {
namespace {

/// As a grid constant, the pass is read in place instead of being copied for each thread.
template <typename Kind>
__global__ void __launch_bounds__(kThreadsPerBlock)
    run_pass(const __grid_constant__ Kind pass, int64_t items) {
  run_thread(pass, items, blockIdx.x, static_cast<int>(threadIdx.x));
}

template <typename Kind>
cudaError_t launch_kind(Kind pass, cudaStream_t stream) {
  int64_t items = pass.items();
  if (items == 0) return cudaSuccess;
  std::array<void*, 2> arguments{&pass, &items};
  return cudaLaunchKernel(run_pass<Kind>, static_cast<unsigned>(blocks_for(pass)), kThreadsPerBlock,
                          arguments.data(), /*sharedMem=*/0, stream);
}

}  // namespace

cudaError_t launch(const Pass& pass, cudaStream_t stream) {
  return std::visit([stream](const auto& held) { return launch_kind(held, stream); }, pass);
}

}  // namespace stint::cuda_grid
