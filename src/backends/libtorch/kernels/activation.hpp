#pragma once

#include <cstdint>

#include "backends/libtorch/kernels/kernels.hpp"

namespace stint::cpu {

/// Decides which elements a dropout layer keeps, from a key and the element's index alone. So no
/// mask is stored.
struct DropoutMask {
  uint64_t key = 0;
  /// An element is dropped if its 32 random bits are below this.
  uint32_t threshold = 0;
  float scale = 1;

  /// `rate` is below 1.
  static DropoutMask with_rate(double rate, uint64_t key) {
    return {key, static_cast<uint32_t>(rate * 0x1p32), static_cast<float>(1 / (1 - rate))};
  }

  /// Two multiply-and-fold rounds, each keyed with half of the key. They use 32-bit multiplications
  /// because vector units have those. The index is a uint32_t, or a vector of them.
  template <typename Index>
  auto keeps(Index index) const {
    Index x = index + static_cast<uint32_t>(key);
    x = (x ^ (x >> 16U)) * 0x7feb352dU;
    x = (x ^ (x >> 15U) ^ static_cast<uint32_t>(key >> 32U)) * 0x846ca68bU;
    return (x ^ (x >> 16U)) >= threshold;
  }
};

/// It is also its own backward pass.
void drop(const DropoutMask& mask, Real type, const void* input, void* output, int64_t count);

/// ReLU and then dropout, in place.
void relu_dropout(const DropoutMask& mask, float* values, int64_t count);
/// The gradient before `relu_dropout`, whose output shows which elements passed.
void rectified_gradient(const float* gradient, const float* output, float scale, float* result,
                        int64_t count);

/// The gradient of a bias.
void sum_rows(const float* values, int64_t rows, int64_t width, float* sum);

}  // namespace stint::cpu
