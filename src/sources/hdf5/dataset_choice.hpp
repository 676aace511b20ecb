#pragma once

#include <string>
#include <vector>

#include "data/source.hpp"
#include "sources/hdf5/hdf5_array.hpp"

namespace stint {

/// The datasets to read from each shard. An empty name is to be guessed.
struct DatasetNames {
  /// Several have commas between them.
  std::string input;
  std::string target;
  /// "auto", "first" or "last".
  std::string sample_axis = "auto";
  /// Whether a name that the file lacks counts as empty.
  bool are_hints = false;
};

/// Fills in the empty names. Throws InputError, listing the datasets, unless one answer stands out.
DatasetNames guess_datasets(const std::vector<ArrayInfo>& datasets, DatasetNames names);

struct ChosenDatasets {
  std::vector<ArrayInfo> inputs;
  ArrayInfo target;
};

/// Chooses the names and the sample axes by one file. Under "auto", samples are on the first axis
/// unless the two datasets agree in length only on another.
/// For a model's own loss, a file's only dataset is both. With no targets, the inputs stand in.
ChosenDatasets choose_datasets(const Path& file, DatasetNames names,
                               TargetKind kind = TargetKind::kReal);

}  // namespace stint
