#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "backends/libtorch/kernels/activation.hpp"
#include "backends/libtorch/kernels/kernels.hpp"

/// What the operators need to hand tensors to kernels.
namespace stint::ops {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Whether it has elements, and is plain memory of this type on the CPU.
bool is_plain(const Tensor& tensor, at::ScalarType type = at::kFloat);
/// Empty unless it is plain float32 or bfloat16.
std::optional<cpu::Real> real_of(const Tensor& tensor);
/// Whether it is plain, contiguous float32 with one value for each of `count` channels.
bool is_per_channel(const Tensor& tensor, int64_t count);

/// Null if it is undefined.
inline float* floats(const Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}
inline void* address(const Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr() : nullptr;
}
/// Autograd's functions take no undefined tensor.
inline std::optional<Tensor> if_defined(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

/// Itself if it is dense rows along its last axis, in whatever order, and else a contiguous copy.
Tensor as_rows(const Tensor& tensor);
/// The strides of rows of another width, in the order of those of `rows`.
at::DimVector row_strides(const Tensor& rows, int64_t width);
/// The tensor itself if it has these strides, and else a copy that does.
Tensor with_strides(const Tensor& tensor, at::IntArrayRef strides);

/// Keeps one plain struct for the backward pass.
template <typename Value>
void keep(AutogradContext& context, const Value& value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  context.saved_data["kept"] = std::string(bytes.begin(), bytes.end());
}

template <typename Value>
Value kept(AutogradContext& context) {
  std::array<char, sizeof(Value)> bytes{};
  context.saved_data["kept"].toStringRef().copy(bytes.data(), bytes.size());
  return std::bit_cast<Value>(bytes);
}

/// Draws from libtorch's generator, unless the rate is 0.
cpu::DropoutMask draw_mask(double rate);

}  // namespace stint::ops
