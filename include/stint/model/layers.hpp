#pragma once

#include <torch/nn/module.h>

#include <array>
#include <memory>

#include "stint/ops/ops.hpp"

/// The layers of the built-in models, with the names and the initialisation of their `torch.nn`
/// namesakes. Each is a call that also registers the layer, as in `add<Conv>(*this, "conv1", ...)`.
namespace stint::layers {

template <typename Layer, typename... Arguments>
Layer& add(torch::nn::Module& parent, std::string_view name, Arguments... arguments) {
  return *parent.register_module(std::string(name), std::make_shared<Layer>(arguments...));
}

struct Linear : torch::nn::Module {
  Linear(int64_t inputs, int64_t outputs);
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
  explicit Conv(const ConvShape& form);
  at::Tensor operator()(const at::Tensor& input) const;

  ConvShape shape;
  at::Tensor weight;
  at::Tensor bias;
};

struct BatchNorm : torch::nn::Module {
  explicit BatchNorm(int64_t channels);
  /// Then adds `residual`, if it is defined, and then applies ReLU if asked to.
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& residual, bool relu) const;

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor num_batches_tracked;
  double momentum = 0.1;
};

struct LayerNorm : torch::nn::Module {
  explicit LayerNorm(int64_t width);
  at::Tensor operator()(const at::Tensor& input) const;

  at::Tensor weight;
  at::Tensor bias;
};

struct Embedding : torch::nn::Module {
  Embedding(int64_t tokens, int64_t width);
  at::Tensor operator()(const at::Tensor& tokens) const;

  at::Tensor weight;
};

}  // namespace stint::layers
