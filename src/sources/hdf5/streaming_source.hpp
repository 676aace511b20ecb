#pragma once

#include <memory>

#include "data/stream_order.hpp"
#include "sources/hdf5/block_cache.hpp"
#include "sources/hdf5/column.hpp"

namespace stint {

/// Shards that are larger than memory. It is fast only if rows are asked for in a StreamOrder.
class StreamingSource final : public Source {
 public:
  /// `shuffled` says whether its lanes read in windows, or one block after another. If
  /// `piece_rows` is above 0, blocks are read and kept in pieces of that many rows.
  StreamingSource(Schema schema, std::unique_ptr<const Column> inputs,
                  std::unique_ptr<const Column> targets, const StreamPlan& plan, int64_t own_lanes,
                  bool shuffled, int64_t piece_rows);

  void read(int64_t row, FieldBuffers into) const override;

  /// A small part of a large sample is read by itself.
  StoredSample open(int64_t row) const override;

 private:
  /// Calls `use` with a row of the major column and the same row of the minor.
  void with_row(int64_t row, const std::function<void(Bytes, Bytes)>& use) const;
  void read_part(const Column& column, const Shape& shape, int64_t row, const Box& part,
                 std::span<std::byte> into) const;
  void read_minor(const Shard& shard, Range rows, std::span<std::byte> into) const;

  std::unique_ptr<const Column> inputs_;
  std::unique_ptr<const Column> targets_;
  int64_t piece_rows_;
  const Column& major_;
  const Column& minor_;
  /// A block is the major column's rows, then the same rows of the minor.
  mutable BlockCache blocks_;
  /// The minor column's own chunks, each of which may serve many blocks.
  mutable BlockCache minor_chunks_;
};

}  // namespace stint
