#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nlohmann/json.hpp>

#include <span>

#include "base/json.hpp"
#include "comm/world.hpp"
#include "device/device.hpp"
#include "stint/base/error.hpp"

namespace stint {

namespace nb = nanobind;

/// The process's ranks. The first call starts MPI, and is collective.
const World& python_world();

/// These need the GIL. A value crosses as JSON, whose NaN becomes Python's.
nb::object to_python(const Json& value);
Json from_python(nb::handle value);

/// A DLPack view of memory that the core owns.
template <typename T>
nb::object view_of(std::span<T> values, const Device& device, nb::handle owner = {}) {
  using View = nb::ndarray<nb::pytorch, T, nb::ndim<1>>;
  const int kind = device.is_gpu() ? nb::device::cuda::value : nb::device::cpu::value;
  return View(values.data(), {values.size()}, owner, {}, nb::dtype<T>(), kind,
              std::max(0, device.gpu_index()))
      .cast(nb::rv_policy::reference);
}

/// Python gives the memory of its tensors by number.
inline std::byte* at_address(uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Runs `work` with the GIL. Python's exception is shown to `owner.explain`, which keeps it, and
/// becomes the Error that this describes.
void in_python(nb::handle owner, const std::function<void()>& work);

void bind_ranks(nb::module_& module);
void bind_data(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace stint
