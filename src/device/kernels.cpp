#include "stint/device/kernels.hpp"

#include <algorithm>

#include "stint/device/vectorised.hpp"

namespace stint::kernels {
namespace {

STINT_VECTORISED void add_slice(const float* a, const float* b, float* sum, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) sum[i] = a[i] + b[i];
}

STINT_VECTORISED bool finite_slice(const float* values, size_t count) {
  uint32_t bad = 0;
  for (size_t i = 0; i < count; ++i) bad |= is_finite(values[i]) ? 0 : 1;
  return bad == 0;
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

bool all_finite(std::span<const float> values) {
  return finite_slice(values.data(), values.size());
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
