#include "stint/data/stream_plan.hpp"

#include <fmt/format.h>

#include "stint/base/text.hpp"

namespace stint {

Blocks blocks_of(const Column& inputs, const Column& targets) {
  const Column& larger = major_column(inputs, targets);
  Blocks blocks;
  for (const Shard& shard : larger.index().shards) {
    const int64_t step = larger.block_rows(shard);
    for (int64_t row = shard.rows.begin; row < shard.rows.end; row += step) {
      blocks.add({row, std::min(row + step, shard.rows.end)});
    }
  }
  return blocks;
}

int64_t StreamPlan::block_bytes_per_lane(const Column& major, bool shuffled) const {
  int64_t largest_block = 0;
  for (const Shard& shard : major.index().shards) {
    largest_block = std::max(largest_block, std::min(major.block_rows(shard), shard.rows.size()));
  }
  // A window's ends cut through blocks, and batches are prepared ahead.
  return ((shuffled ? 2 * window_rows() : 0) + (3 * largest_block)) * row_bytes;
}

std::optional<std::string> StreamPlan::warning(const Blocks& blocks) const {
  constexpr int64_t kEnoughBlocks = 64;
  const int64_t block_rows = divide_up(blocks.size(), blocks.count());
  const int64_t in_window = std::min(window_rows(), divide_up(blocks.size(), lanes)) / block_rows;
  if (in_window >= kEnoughBlocks || block_rows == 1) return std::nullopt;
  return fmt::format(
      "a lane's shuffle window holds only {} of about {} rows. If the data is sorted, training "
      "will "
      "suffer{}: `stint pack` shuffles it into small chunks, or raise --memory-budget",
      counted(in_window, "block"), block_rows,
      in_window < 3 ? ", and memory may exceed the budget" : "");
}

}  // namespace stint
