#include "torch_start.hpp"

#include <ATen/Context.h>
#include <fmt/format.h>

#include "stint/base/error.hpp"
#include "stint/engine/compute_settings.hpp"
#include "stint/ops/repeatable.hpp"

namespace stint {

c10::Device open_torch_device(const Device& device) {
  const c10::Device place = torch_device(device);
  if (place.is_cuda() && !at::hasCUDA()) {
    throw InputError(fmt::format(
        "there is a GPU, but libtorch {} cannot use it. Install PyTorch's build for CUDA, or give "
        "--device cpu",
        libtorch_version()));
  }
  // Tensors that wrap the device's memory would not start libtorch's side of it.
  at::globalContext().lazyInitDevice(place.type());
  if (device.is_gpu() && at::globalContext().deterministicAlgorithms())
    ops::use_repeatable_kernels(place.type());
  return place;
}

}  // namespace stint
