#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>

/// Operators with the results of their PyTorch namesakes, under autograd and autocast. On a
/// CPU the usual cases run Stint's kernels, and write parameters' gradients to their
/// GradientSlots. All other cases, and GPUs, run libtorch's.
///
/// A result may have other strides than PyTorch's. Dropout masks are a hash of one
/// number from libtorch's generator, so they differ from PyTorch's.
namespace stint::ops {

/// What follows a layer.
struct Activation {
  bool relu = false;
  double dropout = 0;
};

/// The bias may be undefined, here and below.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  Activation activation = {});

struct Window {
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 2> padding = {0, 0};
  std::array<int64_t, 2> dilation = {1, 1};
  int64_t groups = 1;
};

/// The input and the weight of a convolution on a GPU, in one layout, so that cuDNN converts
/// neither again. That is channels-last for tensor cores, and costs no copy beyond autocast's.
std::pair<at::Tensor, at::Tensor> in_one_layout(const at::Tensor& input, const at::Tensor& weight);

/// On a CPU, a batch of images comes out with its channels last.
at::Tensor conv2d(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                  const Window& window = {});

/// Any of the tensors may be undefined.
struct Norm {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  bool training;
  double momentum;
  double eps;
};

/// `relu(batch_norm(input) + residual)`, where the last two steps are optional. It follows
/// SyncedNorms.
at::Tensor batch_norm(const at::Tensor& input, const Norm& norm, const at::Tensor& residual = {},
                      bool relu = false);

at::Tensor layer_norm(const at::Tensor& input, at::IntArrayRef shape, const at::Tensor& weight,
                      const at::Tensor& bias, double eps);

/// As in training.
at::Tensor dropout(const at::Tensor& input, double rate);

at::Tensor embedding(const at::Tensor& weight, const at::Tensor& tokens);

/// `scaled_dot_product_attention`.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     double dropout, bool causal = false, std::optional<double> scale = {},
                     const at::Tensor& mask = {});

/// On a GPU, libtorch's backward passes of `interpolate`, adaptive and 3-D pooling and edge
/// padding, and its mean of a loss per pixel, add up in no fixed order. This replaces them for the
/// whole process, in the dispatcher, so that exported, scripted and C++ models all get it. Only the
/// first call counts.
void use_repeatable_kernels(c10::DeviceType device);

}  // namespace stint::ops
