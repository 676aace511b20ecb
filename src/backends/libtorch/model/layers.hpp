#pragma once

#include <ATen/ATen.h>
#include <torch/nn/module.h>

#include <array>
#include <cmath>
#include <memory>

#include "backends/libtorch/ops/ops.hpp"

/// The layers of the built-in models, with the names and the initialisation of their `torch.nn`
/// namesakes. `add` makes and registers one, as in `add<Conv>(*this, "conv1", ...)`.
namespace stint::layers {

inline constexpr double kNormEps = 1e-5;

inline at::Tensor uniform_for(int64_t fan_in, at::IntArrayRef shape) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return at::empty(shape).uniform_(-bound, bound);
}

template <typename Layer, typename... Arguments>
Layer& add(torch::nn::Module& parent, std::string_view name, Arguments... arguments) {
  return *parent.register_module(std::string(name), std::make_shared<Layer>(arguments...));
}

struct Linear : torch::nn::Module {
  Linear(int64_t inputs, int64_t outputs)
      : weight(register_parameter("weight", uniform_for(inputs, {outputs, inputs}))),
        bias(register_parameter("bias", uniform_for(inputs, {outputs}))) {}
  at::Tensor operator()(const at::Tensor& input, ops::Activation activation = {}) const {
    return ops::linear(input, weight, bias, activation);
  }

  at::Tensor weight;
  at::Tensor bias;
};

struct ConvShape {
  int64_t inputs;
  int64_t outputs;
  std::array<int64_t, 2> kernel;
  int64_t stride = 1;
  int64_t padding = 0;
  bool bias = false;
};

struct Conv : torch::nn::Module {
  explicit Conv(const ConvShape& form) : shape(form) {
    const auto [height, width] = shape.kernel;
    const int64_t fan_in = shape.inputs * height * width;
    weight = register_parameter("weight",
                                uniform_for(fan_in, {shape.outputs, shape.inputs, height, width}));
    if (shape.bias) bias = register_parameter("bias", uniform_for(fan_in, {shape.outputs}));
  }
  at::Tensor operator()(const at::Tensor& input) const {
    return ops::conv2d(input, weight, bias,
                       {{shape.stride, shape.stride}, {shape.padding, shape.padding}});
  }

  ConvShape shape;
  at::Tensor weight;
  at::Tensor bias;
};

struct BatchNorm : torch::nn::Module {
  explicit BatchNorm(int64_t channels)
      : weight(register_parameter("weight", at::ones({channels}))),
        bias(register_parameter("bias", at::zeros({channels}))),
        running_mean(register_buffer("running_mean", at::zeros({channels}))),
        running_var(register_buffer("running_var", at::ones({channels}))),
        num_batches_tracked(register_buffer("num_batches_tracked", at::zeros({}, at::kLong))) {}
  /// Then adds `residual`, if it is defined, and then applies ReLU if asked to.
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& residual, bool relu) const {
    if (is_training()) num_batches_tracked.add_(1);
    return ops::batch_norm(
        input, {weight, bias, running_mean, running_var, is_training(), momentum, kNormEps},
        residual, relu);
  }

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor num_batches_tracked;
  double momentum = 0.1;
};

struct LayerNorm : torch::nn::Module {
  explicit LayerNorm(int64_t width)
      : weight(register_parameter("weight", at::ones({width}))),
        bias(register_parameter("bias", at::zeros({width}))) {}
  at::Tensor operator()(const at::Tensor& input) const {
    return ops::layer_norm(input, weight.sizes(), weight, bias, kNormEps);
  }

  at::Tensor weight;
  at::Tensor bias;
};

struct Embedding : torch::nn::Module {
  Embedding(int64_t tokens, int64_t width)
      : weight(register_parameter("weight", at::randn({tokens, width}))) {}
  at::Tensor operator()(const at::Tensor& tokens) const { return ops::embedding(weight, tokens); }

  at::Tensor weight;
};

}  // namespace stint::layers
