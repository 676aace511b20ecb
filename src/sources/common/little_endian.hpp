#pragma once

#include <bit>
#include <cstring>

#include "base/checksum.hpp"

namespace stint {

/// The number at `offset`, which the caller has checked.
template <typename T>
T little_endian(Bytes bytes, size_t offset) {
  static_assert(std::endian::native == std::endian::little);
  T value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

}  // namespace stint
