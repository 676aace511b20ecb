#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "stint/data/blocks.hpp"
#include "stint/data/column.hpp"

namespace stint {

/// The one with the larger rows. Blocks follow its chunks.
inline const Column& major_column(const Column& inputs, const Column& targets) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Column is never a temporary.
  return inputs.row_bytes() >= targets.row_bytes() ? inputs : targets;
}

/// The blocks of all shards, in file order.
Blocks blocks_of(const Column& inputs, const Column& targets);

/// How the memory budget is spent on streaming. It is sized for one rank that holds every lane, so
/// it depends on no rank count.
struct StreamPlan {
  int64_t budget;
  int64_t lanes;
  int64_t row_bytes;

  /// A lane's cache must hold two windows, since the blocks of one give way to the next gradually.
  int64_t window_rows() const { return std::max<int64_t>(1, budget / 3 / lanes / row_bytes); }
  int64_t block_bytes_per_lane(const Column& major, bool shuffled) const;
  /// For the chunks of the other column, which is usually the labels.
  int64_t minor_bytes_per_lane(bool shuffled) const { return budget / lanes / (shuffled ? 8 : 32); }

  /// Says so if windows hold too few blocks to shuffle sorted data.
  std::optional<std::string> warning(const Blocks& blocks) const;
};

}  // namespace stint
