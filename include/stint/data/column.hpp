#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "stint/data/shard_index.hpp"

namespace stint {

/// How labels become class numbers.
struct Classes {
  /// 0 if the targets are not classes.
  int64_t count = 0;
  /// Sorted, if the labels are strings. A name's class is its place here.
  std::vector<std::string> names;
};

/// The inputs or the targets of all shards, read as one type. It keeps only a few files open. Any
/// number of threads may read at once.
class Column {
 public:
  enum class Side { kInput, kTarget };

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

 private:
  std::shared_ptr<const Hdf5Array> open(const Shard& shard) const;
  std::vector<int64_t> number_labels(const Hdf5Array& array, const Shard& shard, Range rows) const;

  std::shared_ptr<const ShardIndex> index_;
  Side side_;
  DType dtype_;
  int64_t row_bytes_;
  Classes classes_;
  mutable std::mutex mutex_;
  /// The most recently used first.
  mutable std::list<std::pair<const Shard*, std::shared_ptr<const Hdf5Array>>> open_;
};

}  // namespace stint
