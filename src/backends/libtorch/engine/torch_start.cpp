#include "backends/libtorch/engine/torch_start.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>

#include <array>
#include <climits>
#include <set>
#include <span>

#include "backends/libtorch/ops/ops.hpp"
#include "base/log.hpp"
#include "stint/base/error.hpp"
#include "train/backend.hpp"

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

/// cuDNN and libtorch compile some kernels as they run. PyPI's libraries open the compiler by name
/// alone, which works only if it is loaded already, as it is after `import torch`.
void load_nvrtc() {
  std::array<char, PATH_MAX> folder{};
  void* libtorch = ::dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (libtorch == nullptr || ::dlinfo(libtorch, RTLD_DI_ORIGIN, folder.data()) != 0) return;
  const std::string pattern =
      fmt::format("{}/../../nvidia/*/lib/libnvrtc{{,-builtins}}.so.*", folder.data());
  glob_t found{};
  if (::glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) != 0) return;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) ::dlopen(path, RTLD_LAZY);
  ::globfree(&found);
}

}  // namespace

void configure_compute(const ComputeSettings& settings) {
  at::set_num_threads(settings.threads);
  install_tensor_allocator();
  // A GPU's backward pass would get a thread of its own, but it calls the transport.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);

  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(settings.deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  context.setDeterministicCuDNN(settings.deterministic);
  // cuDNN's benchmark may pick a different algorithm in each launch.
  context.setBenchmarkCuDNN(!settings.deterministic);
  context.setAllowTF32CuDNN(settings.tf32);
  context.setAllowTF32CuBLAS(settings.tf32);

  static WarnOnce warnings;
  c10::WarningUtils::set_warning_handler(&warnings);
}

c10::Device open_torch_device(const Device& device) {
  const c10::Device place = torch_device(device);
  if (place.is_cuda() && !at::hasCUDA()) {
    throw InputError(fmt::format(
        "there is a GPU, but {} cannot use it. Install PyTorch's build for CUDA, or give "
        "--device cpu",
        backend_spec().name));
  }
  if (device.is_gpu()) load_nvrtc();
  // Tensors that wrap the device's memory would not make libtorch initialise the device.
  at::globalContext().lazyInitDevice(place.type());
  if (device.is_gpu() && at::globalContext().deterministicAlgorithms())
    ops::use_repeatable_kernels(place.type());
  return place;
}

}  // namespace stint
