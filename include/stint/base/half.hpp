#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace stint {

/// The value of the bits of an IEEE 754 float16.
inline float from_half(uint16_t half) {
  const int exponent = (half >> 10) & 0x1f;
  const auto fraction = static_cast<float>(half & 0x3ffU);
  float magnitude = std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 0x1f) magnitude = fraction == 0 ? std::numeric_limits<float>::infinity() : NAN;
  return (half & 0x8000U) != 0 ? -magnitude : magnitude;
}

}  // namespace stint
