#include "stint/model/layers.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "stint/model/dense.hpp"
#include "stint/model/precision.hpp"
#include "stint/model/sync_batch_norm.hpp"

namespace stint::layers {
namespace {

using at::Tensor;

constexpr double kNormEps = 1e-5;

Tensor uniform_for(int64_t fan_in, at::IntArrayRef shape) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return at::empty(shape).uniform_(-bound, bound);
}

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (input.dim() > 2) {
    return linear(input.flatten(0, -2), weight, bias)
        .unflatten(0, input.sizes().slice(0, input.dim() - 1));
  }
  const auto native = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    return at::linear(x, w, b);
  };
  return autocast_product(native, dense, input, weight, bias);
}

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
  const auto convolve = [&](const Tensor& x, const Tensor& w, const Tensor& b) {
    return at::conv2d(x, w, b, shape.stride, shape.padding);
  };
  return autocast_product(convolve, convolve, input, weight, bias);
}

BatchNorm::BatchNorm(int64_t channels)
    : weight(register_parameter("weight", at::ones({channels}))),
      bias(register_parameter("bias", at::zeros({channels}))),
      running_mean(register_buffer("running_mean", at::zeros({channels}))),
      running_var(register_buffer("running_var", at::ones({channels}))),
      num_batches_tracked(register_buffer("num_batches_tracked", at::zeros({}, at::kLong))) {}

Tensor BatchNorm::operator()(const Tensor& input) const {
  if (is_training()) num_batches_tracked.add_(1);
  if (is_training() && SyncedNorms::is_on()) {
    return SyncedNorms::normalise(input, weight, bias, running_mean, running_var, momentum,
                                  kNormEps);
  }
  return at::batch_norm(input, weight, bias, running_mean, running_var, is_training(), momentum,
                        kNormEps, /*cudnn_enabled=*/true);
}

LayerNorm::LayerNorm(int64_t width)
    : weight(register_parameter("weight", at::ones({width}))),
      bias(register_parameter("bias", at::zeros({width}))) {}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return at::layer_norm(input, weight.sizes(), weight, bias, kNormEps);
}

Embedding::Embedding(int64_t tokens, int64_t width)
    : weight(register_parameter("weight", at::randn({tokens, width}))) {}

Tensor Embedding::operator()(const Tensor& tokens) const { return at::embedding(weight, tokens); }

}  // namespace stint::layers
