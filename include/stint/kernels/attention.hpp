#pragma once

#include <cstdint>

namespace stint::kernels {

/// A float32 tensor of (samples, heads, positions, width), whose last axis is dense.
struct Heads {
  float* data;
  int64_t sample_stride;
  int64_t head_stride;
  int64_t position_stride;
};

/// Scaled dot-product attention for narrow heads, whose products are too small for a library call
/// to pay. It keeps no matrix of scores.
struct Attention {
  /// The width is a multiple of this.
  static constexpr int64_t kStep = 8;
  /// Beyond these, libtorch's kernel is the better one.
  static constexpr int64_t kWidest = 32;
  static constexpr int64_t kMostKeys = 1024;

  int64_t samples;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  float scale;
  bool causal;
  Heads query;
  Heads key;
  Heads value;
  /// `forward` writes these: the result, and each query's top score and inverse sum of weights.
  Heads output;
  float* statistics;

  void forward() const;
  void backward(Heads gradient, Heads query_result, Heads key_result, Heads value_result) const;
};

}  // namespace stint::kernels
