#pragma once

#include "base/keyed_random.hpp"

namespace stint {

/// The random numbers of one transform for one sample.
class Draws {
 public:
  explicit Draws(uint64_t key) : key_(key) {}

  /// From `least` up to, but not including, `most`.
  double uniform(double least = 0, double most = 1) {
    return least + ((most - least) * static_cast<double>(next() >> 11U) * 0x1p-53);
  }
  int64_t below(int64_t count) { return static_cast<int64_t>(next() % count); }

 private:
  uint64_t next() { return random_at(key_, used_++); }

  uint64_t key_;
  uint64_t used_ = 0;
};

}  // namespace stint
