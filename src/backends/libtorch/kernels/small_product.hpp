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

/// A matrix that is read one number at a time, so in either direction.
struct Factor {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  static Factor plain(Matrix matrix) { return {matrix.data, matrix.stride, 1}; }
  static Factor transposed(Matrix matrix) { return {matrix.data, 1, matrix.stride}; }
};

/// `c = a * b`, or `c += a * b`.
struct SmallProduct {
  Factor a;
  Matrix b;
  Matrix c;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool adds = false;

  void run() const {
    int64_t column = 0;
    for (; column + (2 * kVector) <= columns; column += 2 * kVector) strip<4, 2>(column);
    if (column < columns) strip<8, 1>(column);
  }

 private:
  template <int kRows, int kVectors>
  void strip(int64_t column) const {
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows) tile<kRows, kVectors>(row, column);
    for (; row < rows; ++row) tile<1, kVectors>(row, column);
  }

  template <int kRows, int kVectors>
  void tile(int64_t row, int64_t column) const {
    constexpr int kSums = kRows * kVectors;
    const auto place = [&](int sum) {
      return c.row(row + (sum / kVectors)) + column + (sum % kVectors * kVector);
    };
    Vector sums[kSums];
#pragma GCC unroll 8
    for (int sum = 0; sum < kSums; ++sum) sums[sum] = adds ? load(place(sum)) : Vector{};
    const float* left = a.data + (row * a.row_stride);
    const float* right = b.data + column;
    for (int64_t k = 0; k < depth; ++k, left += a.column_stride, right += b.stride) {
#pragma GCC unroll 8
      for (int sum = 0; sum < kSums; ++sum)
        sums[sum] += left[sum / kVectors * a.row_stride] * load(right + (sum % kVectors * kVector));
    }
#pragma GCC unroll 8
    for (int sum = 0; sum < kSums; ++sum) store(place(sum), sums[sum]);
  }
};

}  // namespace stint::cpu
