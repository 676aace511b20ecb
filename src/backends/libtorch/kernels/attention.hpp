#pragma once

#include "backends/libtorch/kernels/activation.hpp"

namespace stint::cpu {

/// A float32 tensor of (samples, heads, positions, width), whose last axis is dense.
struct Heads {
  float* data;
  int64_t sample_stride;
  int64_t head_stride;
  int64_t position_stride;
};

/// Scaled dot-product attention, by blocks of queries and keys. It keeps no matrix of scores.
struct Attention {
  /// A row of the bias is a multiple of this long.
  static constexpr int64_t kStep = 16;

  int64_t samples;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  float scale;
  bool causal;
  DropoutMask dropout;
  Heads query;
  Heads key;
  Heads value;
  /// Added to the scores, unless its data is null. Its positions are the keys, and each row has a
  /// number for each query, or with `bias_is_by_key` one for all.
  Heads bias;
  bool bias_is_by_key;
  /// `forward` writes these: the result, and each query's top score and inverse sum of weights.
  Heads output;
  float* statistics;

  void forward() const;
  void backward(Heads gradient, Heads query_result, Heads key_result, Heads value_result) const;
};

}  // namespace stint::cpu
