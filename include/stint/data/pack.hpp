#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stint/base/tensor_spec.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

/// Takes the inputs and targets of neighbouring rows.
using TakeRows = std::function<void(int64_t first_row, Bytes inputs, Bytes targets)>;

struct PackSource {
  int64_t rows = 0;
  TensorSpec input;
  TensorSpec target;
  /// If the labels were strings.
  std::vector<std::string> class_names;
  /// Goes through the rows once, in order. It may leave some out.
  std::function<void(const TakeRows&)> read;
};

struct PackConfig {
  Path output;
  bool shuffle = true;
  int64_t seed = 0;
  /// Of values, before compression.
  int64_t shard_bytes = int64_t{256} << 20U;
};

struct Packed {
  int64_t rows = 0;
  int64_t shards = 0;
};

/// Hears how much of the work is done, from 0 to 1. It may throw, to end the work.
using PackProgress = std::function<void(double share)>;

/// Writes the rows as shards with the datasets `inputs` and `targets`, in small gzip chunks of
/// whole rows. It holds about one shard in memory, whatever the size of the data. The output folder
/// appears only when it is whole.
Packed pack(const PackSource& source, const PackConfig& config, const PackProgress& progress);

}  // namespace stint
