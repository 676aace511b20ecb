#include "sources/hdf5/streaming_source.hpp"

#include <algorithm>

namespace stint {
namespace {

/// The block of a column that holds a row. Both count from the shard's start.
Range block_around(const Column& column, const Shard& shard, int64_t row) {
  const int64_t step = column.block_rows(shard);
  return {row / step * step, std::min(((row / step) + 1) * step, shard.rows.size())};
}

/// For one lane. That takes two windows, since the blocks of one give way to the next gradually.
int64_t cached_rows(const StreamPlan& plan, const Column& major, bool shuffled) {
  int64_t largest_block = 0;
  for (const Shard& shard : major.index().shards) {
    largest_block = std::max(largest_block, std::min(major.block_rows(shard), shard.rows.size()));
  }
  // A window's ends cut through blocks, and batches are prepared ahead.
  return (shuffled ? 2 * plan.window_rows() : 0) + (3 * largest_block);
}

}  // namespace

StreamingSource::StreamingSource(Schema schema, std::unique_ptr<const Column> inputs,
                                 std::unique_ptr<const Column> targets, const StreamPlan& plan,
                                 int64_t own_lanes, bool shuffled, int64_t piece_rows)
    : Source(inputs->index().rows(), std::move(schema)),
      inputs_(std::move(inputs)),
      targets_(std::move(targets)),
      piece_rows_(piece_rows),
      major_(major_column(*inputs_, *targets_)),
      minor_(&major_ == inputs_.get() ? *targets_ : *inputs_),
      blocks_(own_lanes * cached_rows(plan, major_, shuffled) *
              (major_.row_bytes() + minor_.row_bytes())),
      minor_chunks_(own_lanes * plan.minor_bytes_per_lane(shuffled)) {}

void StreamingSource::read(int64_t row, FieldBuffers into) const {
  with_row(row, [&](Bytes major, Bytes minor) {
    if (&major_ != inputs_.get()) std::swap(major, minor);
    copy_to_fields(major, minor, into);
  });
}

StoredSample StreamingSource::open(int64_t row) const {
  if (major_.row_bytes() < kWorthwhileBytes || schema_.inputs().size() > 1)
    return Source::open(row);
  const auto parts = [&](const Column& column, const Shape& shape) {
    return [this, row, &column, &shape](const Box& part, std::span<std::byte> into) {
      read_part(column, shape, row, part, into);
    };
  };
  return {{schema_.input(), parts(*inputs_, schema_.input().shape)},
          {schema_.target(), parts(*targets_, schema_.target().shape)}};
}

void StreamingSource::read_part(const Column& column, const Shape& shape, int64_t row,
                                const Box& part, std::span<std::byte> into) const {
  const Shard& shard = column.index().shard_of(row);
  const int64_t own = row - shard.rows.begin;
  if (column.is_worth_reading_alone(shard, part)) return column.read_part(shard, own, part, into);
  const auto cut = [&](Bytes whole) { copy_overlap(Box::whole(shape), whole, part, into); };
  if (&column == &major_) return with_row(row, [&](Bytes major, Bytes) { cut(major); });
  std::vector<std::byte> whole(minor_.row_bytes());
  read_minor(shard, {own, own + 1}, whole);
  cut(whole);
}

void StreamingSource::with_row(int64_t row, const std::function<void(Bytes, Bytes)>& use) const {
  const Shard& shard = major_.index().shard_of(row);
  Range rows = block_around(major_, shard, row - shard.rows.begin);
  if (piece_rows_ > 0) {
    rows.begin += (row - shard.rows.begin - rows.begin) / piece_rows_ * piece_rows_;
    rows.end = std::min(rows.end, rows.begin + piece_rows_);
  }
  const int64_t major_bytes = rows.size() * major_.row_bytes();
  const auto load = [&](std::span<std::byte> block) {
    major_.read(shard, rows, block.first(major_bytes));
    read_minor(shard, rows, block.subspan(major_bytes));
  };
  const auto copy = [&](std::span<std::byte> block) {
    const int64_t place = row - shard.rows.begin - rows.begin;
    use(block.subspan(place * major_.row_bytes(), major_.row_bytes()),
        block.subspan(major_bytes + (place * minor_.row_bytes()), minor_.row_bytes()));
  };
  blocks_.with_block(shard.rows.begin + rows.begin,
                     major_bytes + (rows.size() * minor_.row_bytes()), load, copy);
}

void StreamingSource::read_minor(const Shard& shard, Range rows, std::span<std::byte> into) const {
  if (minor_.chunk_rows(shard) <= rows.size()) return minor_.read(shard, rows, into);
  const int64_t width = minor_.row_bytes();
  for (int64_t row = rows.begin; row < rows.end;) {
    const Range chunk = block_around(minor_, shard, row);
    const Range both = intersect(rows, chunk);
    minor_chunks_.with_block(
        shard.rows.begin + chunk.begin, chunk.size() * width,
        [&](std::span<std::byte> bytes) { minor_.read(shard, chunk, bytes); },
        [&](std::span<std::byte> bytes) {
          std::ranges::copy(bytes.subspan((both.begin - chunk.begin) * width, both.size() * width),
                            into.subspan((both.begin - rows.begin) * width).begin());
        });
    row = both.end;
  }
}

}  // namespace stint
