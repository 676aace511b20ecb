#pragma once

#include <span>
#include <vector>

#include "base/range.hpp"

namespace stint {

/// Says how each place along one axis of a result is made from places of the source. Any run of
/// crops, flips and resizes is one such map, so only the values that survive are read or computed.
class AxisMap {
 public:
  /// Weights for neighbouring places of the source. There are none in padding.
  struct Taps {
    int64_t first = 0;
    std::span<const float> weights;
  };

  explicit AxisMap(int64_t size) : size_(size) {}

  int64_t size() const { return size_; }
  Taps operator[](int64_t place) const;
  /// The places of the source that it uses. Never empty.
  Range reach() const;
  /// Whether the result is `reach()` as it lies.
  bool is_slice() const { return table_.empty() && step_ == 1; }

  /// What lies outside is padded with zeros.
  void crop(int64_t start, int64_t size);
  void flip();
  /// Linear, with antialiasing, as in Pillow and torchvision.
  void resize(int64_t size);
  /// Whether a place has some padding in it.
  bool is_padded(int64_t place) const;
  /// Each place takes the one source that weighs most in it, or else padding, as labels must.
  void keep_nearest();

 private:
  struct Entry {
    int64_t first = 0;
    size_t weights_at = 0;
    size_t count = 0;
  };

  Range reach_of(Range places) const;

  int64_t size_;
  /// While there is no table, place i is the source's `start_ + i * step_`.
  int64_t start_ = 0;
  int64_t step_ = 1;
  std::vector<Entry> table_;
  std::vector<float> weights_{1};
};

}  // namespace stint
