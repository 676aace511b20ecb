#pragma once

#include <cstdint>
#include <utility>

namespace stint {

/// Some rows of a source, in file order, computed in constant memory.
class Subset {
 public:
  static Subset all(int64_t rows) { return {rows, 0, 0, false}; }

  /// Divides the rows into a training and a validation subset. The rows are cut into as many
  /// stretches as the smaller side has rows, and the seed picks one row from each. So both sides
  /// cover sorted data evenly.
  static std::pair<Subset, Subset> split(int64_t rows, int64_t held_out, int64_t seed);

  int64_t size() const { return picked_side_ ? picks_ : rows_ - picks_; }
  /// The source's row for the subset's `index`. It grows with `index`.
  int64_t row(int64_t index) const;

 private:
  Subset(int64_t rows, int64_t picks, uint64_t key, bool picked_side)
      : rows_(rows), picks_(picks), key_(key), picked_side_(picked_side) {}

  int64_t pick(int64_t stretch) const;

  int64_t rows_;
  int64_t picks_;
  uint64_t key_;
  bool picked_side_;
};

}  // namespace stint
