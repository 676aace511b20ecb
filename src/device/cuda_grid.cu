#include "device/cuda_grid.hpp"

namespace stint::cuda_grid {
namespace {

/// As a grid constant, the kernel is read in place instead of being copied for each thread.
template <typename Kind>
__global__ void __launch_bounds__(kThreadsPerBlock)
    run_pass(const __grid_constant__ Kind kernel, int64_t items) {
  run_thread(kernel, items, blockIdx.x, static_cast<int>(threadIdx.x));
}

template <typename Kind>
cudaError_t launch_kind(Kind kernel, cudaStream_t stream) {
  int64_t items = kernel.items();
  if (items == 0) return cudaSuccess;
  std::array<void*, 2> arguments{&kernel, &items};
  return cudaLaunchKernel(run_pass<Kind>, static_cast<unsigned>(blocks_for(kernel)),
                          kThreadsPerBlock, arguments.data(), /*sharedMem=*/0, stream);
}

}  // namespace

cudaError_t launch(const Kernel& kernel, cudaStream_t stream) {
  return std::visit([stream](const auto& held) { return launch_kind(held, stream); }, kernel);
}

}  // namespace stint::cuda_grid
