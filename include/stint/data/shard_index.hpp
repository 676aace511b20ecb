#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "stint/base/json.hpp"
#include "stint/comm/communicator.hpp"
#include "stint/data/dataset_choice.hpp"
#include "stint/data/source.hpp"

namespace stint {

struct Shard {
  Path path;
  /// Stays the same when the data moves.
  std::string name;
  /// Its place among the rows of all shards.
  Range rows;
  int64_t input_chunk_rows = 1;
  int64_t target_chunk_rows = 1;
  /// The largest numeric label + 1.
  int64_t classes = 0;
  /// A hash of the file's size and of a few pieces of it.
  uint64_t fingerprint = 0;
};

/// Shards that agree in shape and type.
struct ShardIndex {
  /// Those of the first shard.
  ArrayInfo input;
  ArrayInfo target;
  std::vector<ArrayInfo> more_inputs;
  /// If not, `target` is the input again, and is never read.
  bool has_targets = true;
  std::vector<Shard> shards;
  /// Every label, if they are strings.
  std::set<std::string> class_names;

  int64_t rows() const { return shards.empty() ? 0 : shards.back().rows.end; }
  /// As `--input` takes them.
  std::string input_names() const;
  const Shard& shard_of(int64_t row) const;
  void keep_first(int64_t rows);
  /// The types and shapes in which its rows reach the model. `classes` is left 0.
  SourceInfo describe_rows(TargetKind kind) const;
  /// What a later `index_shards` can take as `earlier`.
  Json to_json() const;
};

struct IndexRequest {
  std::vector<Path> paths;
  DatasetNames names;
  TargetKind kind = TargetKind::kReal;
  /// Numeric labels must be below this.
  int64_t class_limit = kMostClasses;
};

/// Collective. Checks each shard and goes through its labels, with the work spread over
/// the ranks. A shard that `earlier` knows by its fingerprint is not looked into again.
ShardIndex index_shards(const Communicator& ranks, const IndexRequest& request, const Json& earlier,
                        const Poll& poll);

/// Cuts `rows` rows into pieces of about 16 MiB that are whole chunks, so none is decompressed
/// twice.
std::vector<Range> reading_pieces(int64_t rows, int64_t chunk_rows, int64_t row_bytes);

/// Throws InputError, naming the row, for a label that is not a whole number below `limit`.
std::vector<int64_t> read_labels(const Hdf5Array& array, const Path& path, Range rows,
                                 int64_t limit);

}  // namespace stint
