#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/range.hpp"

namespace stint {

/// Stretches of rows, laid end to end.
class Blocks {
 public:
  void add(Range rows) {
    blocks_.push_back(rows);
    ends_.push_back(size() + rows.size());
  }

  int64_t count() const { return std::ssize(blocks_); }
  /// The rows in all of them.
  int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  Range rows_of(int64_t block) const { return blocks_[block]; }
  /// Where a block lies, end to end with the others.
  Range place_of(int64_t block) const {
    return {ends_[block] - blocks_[block].size(), ends_[block]};
  }

  int64_t row(int64_t place) const {
    const auto block = std::ranges::upper_bound(ends_, place) - ends_.begin();
    return blocks_[block].end - (ends_[block] - place);
  }

  /// The same rows, with each block cut into pieces of `rows` from its start. 0 leaves them whole.
  Blocks in_pieces(int64_t rows) const {
    if (rows == 0) return *this;
    Blocks pieces;
    for (const Range block : blocks_) {
      for (int64_t row = block.begin; row < block.end; row += rows)
        pieces.add({row, std::min(block.end, row + rows)});
    }
    return pieces;
  }

 private:
  std::vector<Range> blocks_;
  std::vector<int64_t> ends_;
};

}  // namespace stint
