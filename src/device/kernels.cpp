#include "stint/device/kernels.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "stint/base/range.hpp"
#include "stint/device/vectorised.hpp"

namespace stint::kernels {
namespace {

/// Calls `pass(first, count)` on slices of [0, size), one per thread if the pass is long enough.
template <typename Pass>
void in_slices(size_t size, Pass pass) {
  constexpr size_t kLeastPerThread = 32768;
  if (size < 2 * kLeastPerThread || omp_get_max_threads() == 1) return pass(0, size);
#pragma omp parallel
  {
    const Range slice =
        deal(static_cast<int64_t>(size), omp_get_num_threads(), omp_get_thread_num());
    pass(slice.begin, slice.size());
  }
}

STINT_VECTORISED void add_slice(const float* a, const float* b, float* sum, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) sum[i] = a[i] + b[i];
}

STINT_VECTORISED bool finite_slice(const float* values, size_t count) {
  constexpr uint32_t kExponent = 0x7f800000;
  uint32_t largest = 0;
  for (size_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<uint32_t>(values[i]) & kExponent);
  }
  return largest != kExponent;
}

STINT_VECTORISED void adam_slice(AdamStep step, const float* __restrict gradient,
                                 float* __restrict weight, float* __restrict mean,
                                 float* __restrict square, size_t count) {
  for (size_t i = 0; i < count; ++i) adam_element(step, gradient[i], weight[i], mean[i], square[i]);
}

STINT_VECTORISED void lamb_slice(LambStep step, float* __restrict gradient,
                                 const float* __restrict weight, float* __restrict mean,
                                 float* __restrict square, size_t count) {
  for (size_t i = 0; i < count; ++i) lamb_element(step, gradient[i], weight[i], mean[i], square[i]);
}

/// The order of the additions is fixed, whatever the width of the vectors.
STINT_VECTORISED double squares_slice(const float* values, size_t count) {
  constexpr size_t kLanes = 16;
  std::array<double, kLanes> sums{};
  const auto square = [&](size_t i) { return static_cast<double>(values[i]) * values[i]; };
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += square(i + lane);
  }
  for (; i < count; ++i) sums[i % kLanes] += square(i);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

STINT_VECTORISED void sgd_slice(SgdStep step, const float* __restrict gradient,
                                float* __restrict weight, size_t count) {
  for (size_t i = 0; i < count; ++i) sgd_element(step, gradient[i], weight[i]);
}

STINT_VECTORISED void momentum_slice(SgdStep step, const float* __restrict gradient,
                                     float* __restrict weight, float* __restrict velocity,
                                     size_t count) {
  for (size_t i = 0; i < count; ++i) momentum_element(step, gradient[i], weight[i], velocity[i]);
}

STINT_VECTORISED void unit_floats_slice(const uint8_t* __restrict bytes, float* __restrict floats,
                                        size_t count) {
  for (size_t i = 0; i < count; ++i) floats[i] = static_cast<float>(bytes[i]) / 255.0F;
}

STINT_VECTORISED void activate_row(const float* __restrict bias, DropoutMask mask, uint32_t first,
                                   float* __restrict row, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const float value = row[i] + bias[i];
    const float scale = mask.keeps(first + static_cast<uint32_t>(i)) ? mask.scale : 0.0F;
    // Written so that NaN passes through, as it does in PyTorch.
    row[i] = (value < 0 ? 0.0F : value) * scale;
  }
}

STINT_VECTORISED void deactivate_slice(const float* __restrict gradient,
                                       const float* __restrict output, float scale,
                                       float* __restrict result, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const float passed = gradient[i] * scale;
    result[i] = output[i] <= 0 ? 0.0F : passed;
  }
}

}  // namespace

void add(std::span<const float> a, std::span<const float> b, std::span<float> sum) {
  in_slices(sum.size(), [&](size_t first, size_t count) {
    add_slice(a.data() + first, b.data() + first, sum.data() + first, count);
  });
}

bool all_finite(std::span<const float> values) {
  return finite_slice(values.data(), values.size());
}

void adam(const AdamStep& step, std::span<const float> gradient, std::span<float> weight,
          std::span<float> mean, std::span<float> square) {
  in_slices(weight.size(), [&](size_t first, size_t count) {
    adam_slice(step, gradient.data() + first, weight.data() + first, mean.data() + first,
               square.data() + first, count);
  });
}

void lamb(const LambStep& step, std::span<float> gradient, std::span<const float> weight,
          std::span<float> mean, std::span<float> square) {
  in_slices(weight.size(), [&](size_t first, size_t count) {
    lamb_slice(step, gradient.data() + first, weight.data() + first, mean.data() + first,
               square.data() + first, count);
  });
}

double sum_of_squares(std::span<const float> values) {
  return squares_slice(values.data(), values.size());
}

void sgd(const SgdStep& step, std::span<const float> gradient, std::span<float> weight) {
  in_slices(weight.size(), [&](size_t first, size_t count) {
    sgd_slice(step, gradient.data() + first, weight.data() + first, count);
  });
}

void momentum(const SgdStep& step, std::span<const float> gradient, std::span<float> weight,
              std::span<float> velocity) {
  in_slices(weight.size(), [&](size_t first, size_t count) {
    momentum_slice(step, gradient.data() + first, weight.data() + first, velocity.data() + first,
                   count);
  });
}

void bytes_to_unit_floats(std::span<const uint8_t> bytes, std::span<float> floats) {
  unit_floats_slice(bytes.data(), floats.data(), floats.size());
}

void add_bias(std::span<const float> bias, std::span<float> rows) {
  for (size_t first = 0; first < rows.size(); first += bias.size()) {
    add_slice(&rows[first], bias.data(), &rows[first], bias.size());
  }
}

void bias_relu_dropout(std::span<const float> bias, const DropoutMask& mask,
                       std::span<float> rows) {
  for (size_t first = 0; first < rows.size(); first += bias.size()) {
    activate_row(bias.data(), mask, static_cast<uint32_t>(first), &rows[first], bias.size());
  }
}

void relu_dropout_backward(std::span<const float> gradient, std::span<const float> output,
                           float scale, std::span<float> result) {
  deactivate_slice(gradient.data(), output.data(), scale, result.data(), result.size());
}

void sum_rows(std::span<const float> rows, std::span<float> sum) {
  std::ranges::fill(sum, 0.0F);
  for (size_t first = 0; first < rows.size(); first += sum.size()) {
    add_slice(sum.data(), &rows[first], sum.data(), sum.size());
  }
}

}  // namespace stint::kernels
