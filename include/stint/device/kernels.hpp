#pragma once

#include <cstdint>
#include <span>

#include "stint/device/elementwise.hpp"

/// Loops over the host's memory. Each picks its vector code at run time and gives the same bits on
/// any processor.
namespace stint::kernels {

bool all_finite(std::span<const float> values);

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
