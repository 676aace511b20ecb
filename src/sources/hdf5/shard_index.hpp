#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "sources/common/format.hpp"
#include "sources/hdf5/dataset_choice.hpp"
#include "sources/hdf5/decoded_array.hpp"

namespace stint {

struct Shard {
  /// Bits of `traits`.
  static constexpr int64_t kLacksTargets = 1;
  static constexpr int64_t kIsPacked = 2;
  /// Bits of `input_types`.
  static constexpr int64_t kWideIntegers = 1;
  static constexpr int64_t kFloats = 2;
  /// Of an input's bits there. Inputs beyond the word's room share the last.
  static size_t type_shift(size_t input) { return 2 * std::min<size_t>(input, 30); }

  Path path;
  /// The same, unless the targets are in another file.
  Path target_path;
  /// Stays the same when the data moves.
  std::string name;
  /// Its place among the rows of all shards.
  Range rows;
  int64_t input_chunk_rows = 1;
  int64_t target_chunk_rows = 1;
  /// The rows before the first that was never written.
  int64_t written_rows = 0;
  /// Names are summed up by a hash.
  LabelSummary labels = {};
  /// Bits that say whether targets may be missing, and whether an array has netCDF's packing.
  int64_t traits = 0;
  /// Two bits for each input, which say that it is stored as wide integers or as floats.
  int64_t input_types = 0;
  /// A hash of the file's size and of a few pieces of it.
  uint64_t fingerprint = 0;
  /// 0 unless the targets are in another file.
  uint64_t target_fingerprint = 0;
  /// Whether `--num-samples` has left only a part of it.
  bool is_cut = false;
};

/// Shards that agree in shape and type. The datasets are those of the first.
struct ShardIndex : ChosenDatasets {
  /// If not, `target` is the input again, and is never read.
  bool has_targets = true;
  ValueRule input_rule;
  ValueRule target_rule;
  LabelRule label_rule;
  /// The axis of a row of targets along which they are one-hot, if they are.
  std::optional<size_t> one_hot_axis;
  std::vector<Shard> shards;
  /// Every label, if they are strings.
  std::set<std::string> class_names;

  int64_t rows() const { return shards.empty() ? 0 : shards.back().rows.end; }
  /// As `--input` takes them.
  std::string input_names() const;
  /// For people.
  std::string axis_text() const;
  const Shard& shard_of(int64_t row) const;
  /// Those of its own labels, before another side adds to them.
  Classes classes() const;
  /// Throws AgreedError if some of these rows were never written.
  void keep_first(int64_t rows);
  bool is_packed() const;
  bool may_lack_targets() const;
  /// Judges by the first rows of the first shard.
  std::optional<size_t> find_one_hot_axis() const;

  /// Throws InputError, naming the row, for a label that `label_rule` does not allow.
  std::vector<int64_t> read_labels(const DecodedArray& array, Range rows) const;
  /// The types and shapes in which its rows reach the model. `classes` is left 0.
  Schema describe_rows(TargetKind kind) const;
  /// What a later `index_shards` can take as `request.earlier`.
  Json to_json() const;
};

/// The rows before a shard's first gap. With `refuses` it throws for that gap.
int64_t written_rows_of(const DecodedArray& array, const Path& path, const ValueRule& rule,
                        bool refuses);

/// Collective. Checks each shard and goes through its labels, with the work spread over
/// the ranks. A shard that the last launch knew by its fingerprint is not looked into again.
ShardIndex index_shards(const Communicator& ranks, const SideRequest& request);

/// See `Format`.
void inspect_hdf5(const World& world, const SideRequest& request);
PackSource pack_hdf5(const World& world, const SideRequest& request);

}  // namespace stint
