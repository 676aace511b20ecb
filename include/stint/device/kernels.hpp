#pragma once

#include <cstdint>
#include <span>

#include "stint/device/elementwise.hpp"

/// Passes over flat buffers. Each picks its vector code at run time and gives the same bits on any
/// processor, thread count and slicing. Spans given together have equal lengths.
namespace stint::kernels {

/// Sums over flat buffers go by blocks that end at multiples of this, and so do shards.
inline constexpr int64_t kBlock = 256;

/// Unlike the others, it depends on where the span begins and ends.
double sum_of_squares(std::span<const float> values);

/// `sum` may be `a` or `b`.
void add(std::span<const float> a, std::span<const float> b, std::span<float> sum);
bool all_finite(std::span<const float> values);

void adam(const AdamStep& step, std::span<const float> gradient, std::span<float> weight,
          std::span<float> mean, std::span<float> square);
void lamb(const LambStep& step, std::span<float> gradient, std::span<const float> weight,
          std::span<float> mean, std::span<float> square);
void sgd(const SgdStep& step, std::span<const float> gradient, std::span<float> weight);
void momentum(const SgdStep& step, std::span<const float> gradient, std::span<float> weight,
              std::span<float> velocity);

/// Divides by 255.
void bytes_to_unit_floats(std::span<const uint8_t> bytes, std::span<float> floats);

/// Adds `bias` to each row, in place.
void add_bias(std::span<const float> bias, std::span<float> rows);
/// Adds `bias` to each row, then applies ReLU and dropout, in place.
void bias_relu_dropout(std::span<const float> bias, const DropoutMask& mask, std::span<float> rows);
/// The gradient before `bias_relu_dropout`. Its output shows which elements passed, so no mask is
/// kept.
void relu_dropout_backward(std::span<const float> gradient, std::span<const float> output,
                           float scale, std::span<float> result);
/// Adds the rows, first to last.
void sum_rows(std::span<const float> rows, std::span<float> sum);

}  // namespace stint::kernels
