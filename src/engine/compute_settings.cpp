#include "stint/engine/compute_settings.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <caffe2/core/common.h>

#include <set>

#include "stint/base/environment.hpp"
#include "stint/base/log.hpp"
#include "stint/device/cpu.hpp"
#include "tensor_allocator.hpp"

namespace stint {
namespace {

/// libtorch repeats a warning at every call.
class WarnOnce final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    // Weights are views into the flat buffer, so cuDNN must pack a recurrent layer's at each call.
    if (warning.msg().find("flatten_parameters()") != std::string::npos) return;
    const c10::SourceLocation& place = warning.source_location();
    if (seen_.emplace(place.file != nullptr ? place.file : "", place.line).second)
      log::warn("libtorch: {}", warning.msg());
  }

 private:
  std::set<std::pair<std::string, uint32_t>> seen_;
};

}  // namespace

void prepare_compute_environment() {
  // cuBLAS picks algorithms by the room that it has, so that must be the same in every launch.
  set_environment("CUBLAS_WORKSPACE_CONFIG", ":4096:8");
  // NCCL is to take its memory at the start, before libtorch's cache may hold all of it.
  if (!environment("NCCL_RUNTIME_CONNECT")) set_environment("NCCL_RUNTIME_CONNECT", "0");
  // The transport counts on it, and a site's setting would override the call's.
  set_environment("NCCL_COMM_BLOCKING", "1");
}

void configure_compute(const ComputeSettings& settings) {
  flush_denormals();
  at::set_num_threads(settings.threads);
  install_tensor_allocator();
  // A GPU's backward pass would get a thread of its own, but it calls the transport.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);

  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(settings.deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  context.setDeterministicCuDNN(settings.deterministic);
  // The fastest of some timed trials may be another algorithm in each launch.
  context.setBenchmarkCuDNN(!settings.deterministic);
  context.setAllowTF32CuDNN(settings.tf32);
  context.setAllowTF32CuBLAS(settings.tf32);

  static WarnOnce warnings;
  c10::WarningUtils::set_warning_handler(&warnings);
}

std::string cudnn_version() { return std::to_string(at::Context::versionRuntimeCuDNN()); }

std::string libtorch_version() {
  auto options = caffe2::GetBuildOptions();
  const std::string& cuda = options["CUDA_VERSION"];
  return options["TORCH_VERSION"] + (cuda.empty() ? "" : " for CUDA " + cuda);
}

}  // namespace stint
