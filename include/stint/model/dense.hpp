#pragma once

#include <ATen/core/Tensor.h>

/// Fully connected layers for float32 matrices on the CPU, with autograd. Their products go through
/// oneDNN, which is fast on every vendor's processors, and the rest of a layer is one pass.
namespace stint {

/// `linear(input, weight, bias)`. The bias may be undefined.
at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);

/// `dropout(relu(linear(input, weight, bias)), rate)`. The mask is a hash of one number from
/// libtorch's generator, so it differs from PyTorch's.
at::Tensor dense_relu_dropout(const at::Tensor& input, const at::Tensor& weight,
                              const at::Tensor& bias, double rate);

}  // namespace stint
