#include "stint/engine/compute_settings.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <torch/version.h>

#include "stint/base/environment.hpp"
#include "stint/device/cpu.hpp"
#include "tensor_allocator.hpp"

namespace stint {

void prepare_compute_environment() {
  // cuBLAS picks algorithms by the room that it has, so that must be the same in every launch.
  set_environment("CUBLAS_WORKSPACE_CONFIG", ":4096:8");
  // NCCL is to take its memory at the start, before libtorch's cache may hold all of it.
  if (!environment("NCCL_RUNTIME_CONNECT")) set_environment("NCCL_RUNTIME_CONNECT", "0");
}

void configure_compute(int threads, bool tf32) {
  flush_denormals();
  at::set_num_threads(threads);
  install_tensor_allocator();
  // A GPU's backward pass would get a thread of its own, but it calls the transport.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);

  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  context.setDeterministicCuDNN(true);
  // The fastest of some timed trials may be another algorithm in each launch.
  context.setBenchmarkCuDNN(false);
  context.setAllowTF32CuDNN(tf32);
  context.setAllowTF32CuBLAS(tf32);
}

std::string cudnn_version() { return std::to_string(at::Context::versionRuntimeCuDNN()); }

std::string libtorch_version() { return TORCH_VERSION; }

}  // namespace stint
