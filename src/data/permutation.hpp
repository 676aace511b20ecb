#pragma once

#include <cstdint>

namespace stint {

/// A pseudo-random order of 0 to size - 1, chosen by a key and computed in constant memory.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t key);

  int64_t operator()(int64_t position) const;

 private:
  uint64_t scramble(uint64_t value) const;

  uint64_t size_;
  uint64_t key_;
  unsigned half_bits_;
};

}  // namespace stint
