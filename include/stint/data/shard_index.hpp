#pragma once

#include <string>
#include <vector>

#include "stint/comm/communicator.hpp"
#include "stint/data/hdf5_file.hpp"

namespace stint {

/// The datasets to read from each shard. An empty name is to be guessed.
struct DatasetNames {
  std::string input;
  std::string target;
};

/// Fills in the empty names. Throws InputError, listing the datasets, unless one answer stands out.
DatasetNames guess_datasets(const std::vector<Hdf5DatasetInfo>& datasets, DatasetNames names);

struct Shard {
  Path path;
  /// Stays the same when the data moves.
  std::string name;
  /// Its place among the rows of all shards.
  Range rows;
};

/// Shards that agree in shape and type.
struct ShardIndex {
  /// Those of the first shard.
  Hdf5DatasetInfo input;
  Hdf5DatasetInfo target;
  std::vector<Shard> shards;

  int64_t rows() const { return shards.empty() ? 0 : shards.back().rows.end; }
  void keep_first(int64_t rows);
};

/// Collective. Finds the shards and checks each, with the work spread over the ranks. `poll` is
/// called between shards, and may throw.
ShardIndex index_shards(const Communicator& ranks, const std::string& pattern,
                        const DatasetNames& names, const std::function<void()>& poll);

}  // namespace stint
