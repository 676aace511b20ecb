#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/keyed_random.hpp"
#include "device/device.hpp"

namespace stint {

template <typename T>
std::vector<std::remove_const_t<T>> read_back(Device& device, std::span<T> values) {
  std::vector<std::remove_const_t<T>> result(values.size());
  device.copy(values, std::span(result));
  device.synchronise();
  return result;
}

/// Of very different sizes, so that the order of addition shows in the bits.
inline std::vector<float> rough_values(int64_t count, uint64_t key) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t bits = random_at(key, i);
    values[i] = std::ldexp(static_cast<float>(bits % 2001) - 1000.1F,
                           static_cast<int>((bits >> 32U) % 20) - 20);
  }
  return values;
}

}  // namespace stint
