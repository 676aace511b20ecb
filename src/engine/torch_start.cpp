#include "torch_start.hpp"

#include <ATen/Context.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>

#include <array>
#include <climits>
#include <span>

#include "stint/base/error.hpp"
#include "stint/engine/compute_settings.hpp"
#include "stint/ops/repeatable.hpp"

namespace stint {
namespace {

/// cuDNN and libtorch compile some kernels as they run. PyPI's libraries open the compiler by name
/// alone, which works only if it is loaded already, as `import torch` sees to.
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

c10::Device open_torch_device(const Device& device) {
  const c10::Device place = torch_device(device);
  if (place.is_cuda() && !at::hasCUDA()) {
    throw InputError(fmt::format(
        "there is a GPU, but libtorch {} cannot use it. Install PyTorch's build for CUDA, or give "
        "--device cpu",
        libtorch_version()));
  }
  if (device.is_gpu()) load_nvrtc();
  // Tensors that wrap the device's memory would not start libtorch's side of it.
  at::globalContext().lazyInitDevice(place.type());
  if (device.is_gpu() && at::globalContext().deterministicAlgorithms())
    ops::use_repeatable_kernels(place.type());
  return place;
}

}  // namespace stint
