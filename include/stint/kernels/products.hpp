#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

#include "stint/kernels/real.hpp"

/// Products through oneDNN, which is fast on every vendor's processors. Weights and their gradients
/// lie as in PyTorch. A bias, and its gradient, may be null.
namespace stint::kernels {

std::string onednn_version();

/// A fully connected layer on dense float32 rows.
struct Linear {
  int64_t rows;
  int64_t inputs;
  int64_t outputs;

  void forward(const float* input, const float* weight, const float* bias, float* output) const;
  void input_gradient(const float* gradient, const float* weight, float* result) const;
  void weight_gradient(const float* gradient, const float* input, float* result) const;
};

/// A convolution of images that have their channels last.
struct Convolution {
  using Pair = std::array<int64_t, 2>;

  Real type;
  /// In PyTorch's order of axes.
  std::array<int64_t, 4> input_shape;
  std::array<int64_t, 4> weight_shape;
  Pair stride;
  Pair padding;
  Pair dilation;
  int64_t groups;
  bool has_bias;

  std::array<int64_t, 4> output_shape() const;

  void forward(const void* input, const float* weight, const float* bias, void* output) const;
  void input_gradient(const void* gradient, const float* weight, void* result) const;
  void weight_gradient(const void* gradient, const void* input, float* result,
                       float* bias_result) const;

  auto operator<=>(const Convolution&) const = default;
};

}  // namespace stint::kernels
