#include "sources/hdf5/sorted_data.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/keyed_random.hpp"
#include "base/phase.hpp"

namespace stint {
namespace {

/// From 0 to 1.
double noise_for(uint64_t number) {
  return static_cast<double>(mix64(number + 1) >> 11U) * 0x1p-53;
}

/// One number that tends to differ between rows whose targets do.
double mark_of(Bytes row, DType dtype) {
  double mark = 0;
  for (size_t i = 0; i < row.size() / size_of(dtype); ++i) {
    const double value = dtype == DType::kInt64
                             ? noise_for(reinterpret_cast<const uint64_t*>(row.data())[i])
                             : reinterpret_cast<const float*>(row.data())[i];
    if (std::isfinite(value)) mark += noise_for(i + kMostClasses) * value;
  }
  return mark;
}

/// Welford's running variance.
struct Spread {
  double count = 0;
  double mean = 0;
  double squares = 0;

  void add(double value) {
    const double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
};

/// The share of the targets' variance that lies between blocks: 0 for shuffled rows, and about 1
/// for sorted ones.
double share_between_blocks(const Column& targets, DType dtype, const Blocks& blocks) {
  constexpr int64_t kBlocks = 64;
  constexpr int64_t kBytesPerBlock = 1 << 20;
  Spread all;
  double squares_within = 0;
  double freedom_within = 0;
  const int64_t sampled = std::min(kBlocks, blocks.count());
  for (int64_t i = 0; i < sampled; ++i, note_progress()) {
    const Range stretch = deal(blocks.count(), sampled, i);
    const Range block =
        blocks.rows_of(stretch.begin + static_cast<int64_t>(mix64(i) % stretch.size()));
    const Shard& shard = targets.index().shard_of(block.begin);
    const int64_t first = block.begin - shard.rows.begin;
    const int64_t rows = std::min(block.size(), 1 + divide_up(kBytesPerBlock, targets.row_bytes()));
    std::vector<std::byte> values(rows * targets.row_bytes());
    targets.read(shard, {first, first + rows}, values);
    Spread own;
    for (int64_t row = 0; row < rows; ++row) {
      const double mark =
          mark_of(Bytes(values).subspan(row * targets.row_bytes(), targets.row_bytes()), dtype);
      own.add(mark);
      all.add(mark);
    }
    squares_within += own.squares;
    freedom_within += own.count - 1;
  }
  if (freedom_within == 0 || all.squares == 0) return 0;
  return 1 - (squares_within / freedom_within / (all.squares / (all.count - 1)));
}

}  // namespace

std::string Mixing::advice() const {
  return fmt::format(
      "the rows are sorted by their targets, and to mix them within --memory-budget, each chunk is "
      "decompressed {} times per epoch. Shuffle them once with `stint pack`, or raise the budget",
      reads_per_chunk);
}

Mixing plan_mixing(const Column& inputs, const Column& targets, const Schema& schema,
                   const Blocks& blocks, const StreamPlan& plan) {
  // With so many pieces in the lanes' windows, sorted data trains about as well as shuffled.
  constexpr double kPiecesIfSorted = 128;
  constexpr double kLeastShare = 0.05;
  const int64_t block_rows = divide_up(blocks.size(), blocks.count());
  const auto in_windows = static_cast<double>(plan.window_rows() * plan.lanes);
  if (block_rows == 1 || in_windows >= kPiecesIfSorted * static_cast<double>(block_rows) ||
      !targets.index().has_targets)
    return {};
  const double share = share_between_blocks(targets, schema.target().dtype, blocks);
  if (share < kLeastShare) return {};
  const auto piece_rows =
      std::max<int64_t>(1, static_cast<int64_t>(in_windows / (kPiecesIfSorted * share)));
  if (piece_rows >= block_rows) return {};
  const Column& major = major_column(inputs, targets);
  const ArrayInfo& info = &major == &inputs ? inputs.index().inputs[0] : inputs.index().target;
  return {piece_rows, info.filters.empty()
                          ? 1
                          : divide_up(std::min(info.chunk_rows(), info.rows()), piece_rows)};
}

}  // namespace stint
