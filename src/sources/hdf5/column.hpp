#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "sources/common/file_watch.hpp"
#include "sources/common/open_files.hpp"
#include "sources/hdf5/shard_index.hpp"

namespace stint {

/// Each read has its price, so none should be for less than this.
inline constexpr int64_t kWorthwhileBytes = 32 << 10;

/// The inputs or the targets of all shards, read as one type. It keeps only a few files open. Any
/// number of threads may read at once.
class Column {
 public:
  enum class Side { kInput, kTarget };

  /// A row of several inputs holds them end to end.
  Column(std::shared_ptr<const ShardIndex> index, Side side, const Schema& schema,
         const Classes& classes = {});

  /// Makes each read throw InputError if its file has changed since it was indexed.
  void watch_files() { watch_ = std::make_unique<FileWatch>(); }

  const ShardIndex& index() const { return *index_; }
  int64_t row_bytes() const { return row_bytes_; }
  /// What blocks are sized by, and so the order and the split. It does not tell int32 from int64.
  int64_t nominal_bytes() const {
    return side_ == Side::kInput ? sample_bytes(fields_, sizeof(float)) : row_bytes_;
  }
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
  /// One for each field.
  using Arrays = std::deque<DecodedArray>;

  std::shared_ptr<const Arrays> open(const Shard& shard) const;
  /// Runs `read`. A changed file explains whatever that throws.
  void watching(const Shard& shard, const std::function<void()>& read) const;
  void read_unwatched(const Shard& shard, Range rows, std::span<std::byte> into) const;
  std::vector<int64_t> number_labels(const DecodedArray& array, Range rows) const;

  std::shared_ptr<const ShardIndex> index_;
  Side side_;
  std::vector<Field> fields_;
  std::span<const ArrayInfo> stored_;
  int64_t row_bytes_;
  int64_t classes_;
  std::unordered_map<std::string, int64_t> class_numbers_;
  /// Null unless it is streamed.
  std::unique_ptr<FileWatch> watch_;
  mutable OpenFiles<Arrays> open_{16};
};

/// The one with the larger rows. Blocks follow its chunks.
inline const Column& major_column(const Column& inputs, const Column& targets) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a Column is never a temporary.
  return inputs.nominal_bytes() >= targets.nominal_bytes() ? inputs : targets;
}

/// The blocks of all shards, in file order.
Blocks blocks_of(const Column& inputs, const Column& targets);

/// Deals a row of the inputs' column and one of the targets' out to their fields.
void copy_to_fields(Bytes inputs, Bytes target, FieldBuffers into);

}  // namespace stint
