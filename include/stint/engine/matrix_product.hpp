#pragma once

#include <vector>

#include "stint/device/device.hpp"

namespace stint {

/// `a` times the transpose of `b`, as a linear layer computes it on the device. Both have rows of
/// `depth` values. It blocks.
std::vector<float> matrix_product(Device& device, const std::vector<float>& a,
                                  const std::vector<float>& b, int64_t depth);

}  // namespace stint
