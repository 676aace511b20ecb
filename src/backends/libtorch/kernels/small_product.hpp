#pragma once

#include "backends/libtorch/kernels/loops.hpp"

/// Multiplication of matrices that fit in the L1 cache, with the sums in registers.
namespace stint::cpu {

/// Its rows are dense, and whole vectors long.
struct Matrix {
  float* data;
  int64_t stride;

  float* row(int64_t number) const { return data + (number * stride); }
  Matrix from_row(int64_t number) const { return {row(number), stride}; }
};

/// `c = a * b`, or `c += a * b`. `a` is read one number at a time, so it may be transposed. Each
/// sum has the same order at any width of vector.
template <int kWidth, bool kTransposed = false>
struct SmallProduct {
  Matrix a;
  Matrix b;
  Matrix c;
  int64_t rows;
  int64_t depth;
  /// A multiple of kVector.
  int64_t columns;
  bool adds = false;

  void run() const {
    int64_t column = 0;
    if constexpr (kWidth == 16) strips<6, 4, kWidth>(column);
    strips<kWidth == 16 ? 8 : 6, 2, kWidth>(column);
    strips<8, 1, kWidth>(column);
    if constexpr (kWidth > kVector) strips<8, 1, kVector>(column);
  }

 private:
  template <int kRows, int kVectors, int kFloats>
  void strips(int64_t& column) const {
    constexpr int kColumns = kVectors * kFloats;
    for (; column + kColumns <= columns; column += kColumns) {
      int64_t row = 0;
      for (; row + kRows <= rows; row += kRows) tile<kRows, kVectors, kFloats>(row, column);
      for (; row + 4 <= rows; row += 4) tile<4, kVectors, kFloats>(row, column);
      for (; row + 2 <= rows; row += 2) tile<2, kVectors, kFloats>(row, column);
      for (; row < rows; ++row) tile<1, kVectors, kFloats>(row, column);
    }
  }

  template <int kRows, int kVectors, int kFloats>
  void tile(int64_t row, int64_t column) const {
    using Floats = Vectors<kFloats>::Floats;
    constexpr int kSums = kRows * kVectors;
    const auto place = [&](int sum) {
      return c.row(row + (sum / kVectors)) + column + (sum % kVectors * kFloats);
    };
    Floats sums[kSums];
#pragma GCC unroll 24
    for (int sum = 0; sum < kSums; ++sum) sums[sum] = adds ? load<kFloats>(place(sum)) : Floats{};
    const int64_t down = kTransposed ? 1 : a.stride;
    const float* left = a.data + (row * down);
    const float* right = b.data + column;
    for (int64_t k = 0; k < depth; ++k, left += kTransposed ? a.stride : 1, right += b.stride) {
#pragma GCC unroll 24
      for (int sum = 0; sum < kSums; ++sum)
        sums[sum] +=
            left[sum / kVectors * down] * load<kFloats>(right + (sum % kVectors * kFloats));
    }
#pragma GCC unroll 24
    for (int sum = 0; sum < kSums; ++sum) store(place(sum), sums[sum]);
  }
};

/// `to = factor * transposed(from)`. Both of its sizes are multiples of kVector.
inline void transpose(Matrix from, Matrix to, int64_t rows, int64_t columns, float factor = 1) {
  for (int64_t row = 0; row < rows; row += kVector) {
    for (int64_t column = 0; column < columns; column += kVector) {
      Vector v[kVector];
      Vector w[kVector];
#pragma GCC unroll 8
      for (int i = 0; i < kVector; ++i) v[i] = factor * load(from.row(row + i) + column);
#pragma GCC unroll 4
      for (int i = 0; i < kVector; i += 2) {
        w[i] = __builtin_shufflevector(v[i], v[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        w[i + 1] = __builtin_shufflevector(v[i], v[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kVector; i += 2) {
        const int first = (i & 4) + (i / 2 % 2);
        v[i] = __builtin_shufflevector(w[first], w[first + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        v[i + 1] = __builtin_shufflevector(w[first], w[first + 2], 2, 3, 10, 11, 6, 7, 14, 15);
      }
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        float* place = to.row(column + i) + row;
        store(place, __builtin_shufflevector(v[i], v[i + 4], 0, 1, 2, 3, 8, 9, 10, 11));
        store(place + (4 * to.stride),
              __builtin_shufflevector(v[i], v[i + 4], 4, 5, 6, 7, 12, 13, 14, 15));
      }
    }
  }
}

}  // namespace stint::cpu
