#pragma once

#include <cstdint>

#include "stint/kernels/real.hpp"

namespace stint::kernels {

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

}  // namespace stint::kernels
