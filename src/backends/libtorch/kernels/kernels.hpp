#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

/// The CPU kernels of Stint's own operators, over plain memory. A result depends on the
/// shapes, the kind of CPU and the thread count, and on nothing else. For the main thread.
namespace stint::cpu {

/// How activations and their gradients are stored. Arithmetic, parameters and statistics are
/// float32 either way.
enum class Real { kFloat32, kBFloat16 };

/// `Linear` and `Convolution` run through oneDNN, which is fast on every vendor's CPUs. Weights and
/// their gradients have PyTorch's layout. A bias, and its gradient, may be null.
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

/// Batch norm of dense rows of channels, then the sum with a residual if there is one, then ReLU if
/// wanted, all in one pass.
struct BatchNorm {
  Real type;
  int64_t rows;
  int64_t channels;
  const void* input;
  const float* weight;
  const float* bias;
  bool rectifies;

  /// The variance is the biased one.
  void measure(float* mean, float* variance) const;

  struct Statistics {
    const float* mean;
    const float* inverse_deviation;
  };
  /// `residual` may be null.
  void forward(Statistics statistics, const void* residual, void* output) const;

  struct Gradients {
    void* input;
    float* weight;
    float* bias;
    /// Null unless there are both a residual and a ReLU: without one it is the given gradient.
    void* residual;
  };
  /// For the batch's own statistics. Only the residual's gradient needs `output`.
  void backward(Statistics statistics, const void* gradient, const void* output,
                Gradients results) const;
};

/// Layer norm of dense float32 rows.
struct LayerNorm {
  /// The width is a multiple of this.
  static constexpr int64_t kStep = 8;

  int64_t rows;
  int64_t width;
  const float* input;
  const float* weight;
  /// Each row's mean and inverse deviation, which `forward` writes.
  float* statistics;

  void forward(const float* bias, float eps, float* output) const;
  void backward(const float* gradient, float* input_result, float* weight_result,
                float* bias_result) const;
};

}  // namespace stint::cpu
