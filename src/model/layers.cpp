#include "stint/model/layers.hpp"

#include <ATen/ATen.h>

#include <cmath>

namespace stint::layers {
namespace {

using at::Tensor;

constexpr double kNormEps = 1e-5;

Tensor uniform_for(int64_t fan_in, at::IntArrayRef shape) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return at::empty(shape).uniform_(-bound, bound);
}

}  // namespace

Linear::Linear(int64_t inputs, int64_t outputs)
    : weight(register_parameter("weight", uniform_for(inputs, {outputs, inputs}))),
      bias(register_parameter("bias", uniform_for(inputs, {outputs}))) {}

Conv::Conv(const ConvShape& form) : shape(form) {
  const auto [height, width] = shape.kernel;
  const int64_t fan_in = shape.inputs * height * width;
  weight = register_parameter("weight",
                              uniform_for(fan_in, {shape.outputs, shape.inputs, height, width}));
  if (shape.bias) bias = register_parameter("bias", uniform_for(fan_in, {shape.outputs}));
}

Tensor Conv::operator()(const Tensor& input) const {
  return ops::conv2d(input, weight, bias,
                     {{shape.stride, shape.stride}, {shape.padding, shape.padding}});
}

BatchNorm::BatchNorm(int64_t channels)
    : weight(register_parameter("weight", at::ones({channels}))),
      bias(register_parameter("bias", at::zeros({channels}))),
      running_mean(register_buffer("running_mean", at::zeros({channels}))),
      running_var(register_buffer("running_var", at::ones({channels}))),
      num_batches_tracked(register_buffer("num_batches_tracked", at::zeros({}, at::kLong))) {}

Tensor BatchNorm::operator()(const Tensor& input, const Tensor& residual, bool relu) const {
  if (is_training()) num_batches_tracked.add_(1);
  return ops::batch_norm(
      input, {weight, bias, running_mean, running_var, is_training(), momentum, kNormEps}, residual,
      relu);
}

LayerNorm::LayerNorm(int64_t width)
    : weight(register_parameter("weight", at::ones({width}))),
      bias(register_parameter("bias", at::zeros({width}))) {}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return ops::layer_norm(input, weight.sizes(), weight, bias, kNormEps);
}

Embedding::Embedding(int64_t tokens, int64_t width)
    : weight(register_parameter("weight", at::randn({tokens, width}))) {}

Tensor Embedding::operator()(const Tensor& tokens) const { return ops::embedding(weight, tokens); }

}  // namespace stint::layers
