#include "data/permutation.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/keyed_random.hpp"

namespace stint {
namespace {

constexpr uint64_t kRounds = 8;
/// Narrower halves mix too slowly, and favour some orders of a small set.
constexpr unsigned kLeastHalfBits = 4;

}  // namespace

Permutation::Permutation(int64_t size, uint64_t key)
    : size_(size),
      key_(key),
      half_bits_(std::max<unsigned>(kLeastHalfBits, (std::bit_width(size_) + 1) / 2)) {}

/// A Feistel network: a bijection on the numbers of twice `half_bits_` bits.
uint64_t Permutation::scramble(uint64_t value) const {
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  uint64_t left = value >> half_bits_;
  uint64_t right = value & mask;
  for (uint64_t round = 0; round < kRounds; ++round) {
    left = std::exchange(right, left ^ (random_at(key_, (right * kRounds) + round) & mask));
  }
  return (left << half_bits_) | right;
}

int64_t Permutation::operator()(int64_t position) const {
  // Following the cycle until it comes back into range keeps the map a bijection.
  uint64_t value = scramble(position);
  while (value >= size_) value = scramble(value);
  return static_cast<int64_t>(value);
}

}  // namespace stint
