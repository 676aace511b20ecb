#pragma once

#include <memory>
#include <string>
#include <vector>

#include "stint/data/open_files.hpp"
#include "stint/data/shard_index.hpp"

namespace stint {

/// Each read has its price, so none should be for less than this.
inline constexpr int64_t kWorthwhileBytes = 32 << 10;

/// The inputs or the targets of all shards, read as one type. It keeps only a few files open. Any
/// number of threads may read at once.
class Column {
 public:
  enum class Side { kInput, kTarget };

  /// Of several inputs, `row` is the first. A row then holds them end to end.
  Column(std::shared_ptr<const ShardIndex> index, Side side, const TensorSpec& row,
         Classes classes = {});

  const ShardIndex& index() const { return *index_; }
  int64_t row_bytes() const { return row_bytes_; }
  int64_t chunk_rows(const Shard& shard) const {
    return side_ == Side::kInput ? shard.input_chunk_rows : shard.target_chunk_rows;
  }
  /// The fewest whole chunks of the shard that are worth one read.
  int64_t block_rows(const Shard& shard) const;

  /// `rows` count from the shard's start.
  void read(const Shard& shard, Range rows, std::span<std::byte> into) const;

  /// Whether reading a part of a row by itself takes no more than reading rows in blocks does.
  bool is_worth_reading_alone(const Shard& shard, const Box& part) const;
  void read_part(const Shard& shard, int64_t row, const Box& part, std::span<std::byte> into) const;

 private:
  const ArrayInfo& stored() const { return side_ == Side::kInput ? index_->input : index_->target; }
  std::shared_ptr<const Hdf5Array> open(const Shard& shard) const;
  void read_joined(const Shard& shard, Range rows, std::span<std::byte> into) const;
  std::vector<int64_t> number_labels(const Hdf5Array& array, const Shard& shard, Range rows) const;

  std::shared_ptr<const ShardIndex> index_;
  Side side_;
  DType dtype_;
  int64_t row_bytes_;
  Classes classes_;
  /// Empty unless there are several inputs.
  std::vector<TensorSpec> joined_;
  mutable OpenFiles<Hdf5Array> open_{16};
  mutable OpenFiles<std::vector<std::unique_ptr<Hdf5Array>>> open_more_{16};
};

}  // namespace stint
