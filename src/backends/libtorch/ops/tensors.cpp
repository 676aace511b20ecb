#include "backends/libtorch/ops/tensors.hpp"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>

namespace stint::ops {

bool is_plain(const Tensor& tensor, at::ScalarType type) {
  return tensor.defined() && tensor.is_cpu() && tensor.scalar_type() == type &&
         tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && tensor.numel() > 0;
}

std::optional<cpu::Real> real_of(const Tensor& tensor) {
  if (is_plain(tensor)) return cpu::Real::kFloat32;
  if (is_plain(tensor, at::kBFloat16)) return cpu::Real::kBFloat16;
  return std::nullopt;
}

bool is_per_channel(const Tensor& tensor, int64_t count) {
  return is_plain(tensor) && tensor.dim() == 1 && tensor.size(0) == count && tensor.is_contiguous();
}

Tensor as_rows(const Tensor& tensor) {
  return tensor.is_non_overlapping_and_dense() && tensor.stride(-1) == 1 ? tensor
                                                                         : tensor.contiguous();
}

at::DimVector row_strides(const Tensor& rows, int64_t width) {
  at::DimVector strides(rows.strides());
  for (int64_t& stride : strides) stride = std::max<int64_t>(1, stride / rows.size(-1)) * width;
  strides.back() = 1;
  return strides;
}

Tensor with_strides(const Tensor& tensor, at::IntArrayRef strides) {
  bool fits = !tensor.is_neg() && !tensor._is_zerotensor();
  for (int64_t axis = 0; axis < tensor.dim(); ++axis)
    fits &= tensor.size(axis) == 1 || tensor.stride(axis) == strides[axis];
  return fits ? tensor : at::empty_strided(tensor.sizes(), strides, tensor.options()).copy_(tensor);
}

cpu::DropoutMask draw_mask(double rate) {
  if (rate == 0) return {};
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return cpu::DropoutMask::with_rate(rate, generator.get<at::CPUGeneratorImpl>()->random64());
}

}  // namespace stint::ops
