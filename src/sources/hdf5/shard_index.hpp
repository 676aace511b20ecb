#pragma once

#include <set>
#include <string>
#include <vector>

#include "sources/common/format.hpp"
#include "sources/hdf5/dataset_choice.hpp"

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
  /// Two bits for each input, which say that it is stored as wide integers or as floats.
  int64_t input_types = 0;
  /// A hash of the file's size and of a few pieces of it.
  uint64_t fingerprint = 0;
};

/// Shards that agree in shape and type. The datasets are those of the first.
struct ShardIndex : ChosenDatasets {
  /// If not, `target` is the input again, and is never read.
  bool has_targets = true;
  std::vector<Shard> shards;
  /// Every label, if they are strings.
  std::set<std::string> class_names;

  int64_t rows() const { return shards.empty() ? 0 : shards.back().rows.end; }
  /// As `--input` takes them.
  std::string input_names() const;
  const Shard& shard_of(int64_t row) const;
  /// Those of its own labels, before another side adds to them.
  Classes classes() const;
  void keep_first(int64_t rows);
  /// The types and shapes in which its rows reach the model. `classes` is left 0.
  Schema describe_rows(TargetKind kind) const;
  /// What a later `index_shards` can take as `request.earlier`.
  Json to_json() const;
};

/// Collective. Checks each shard and goes through its labels, with the work spread over
/// the ranks. A shard that the last launch knew by its fingerprint is not looked into again.
ShardIndex index_shards(const Communicator& ranks, const SideRequest& request);

/// Throws InputError, naming the row, for a label that is not an integer below `limit`.
std::vector<int64_t> read_labels(const Hdf5Array& array, const Path& path, Range rows,
                                 int64_t limit);

/// See `Format`.
void inspect_hdf5(const World& world, const SideRequest& request);
PackSource pack_hdf5(const World& world, const SideRequest& request);

}  // namespace stint
