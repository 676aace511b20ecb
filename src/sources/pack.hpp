#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/file_system.hpp"
#include "sources/common/format.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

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

struct PackRequest {
  /// Files of any one format, or an NPY or IDX file of inputs and then one of targets.
  std::vector<std::string> sources;
  /// Its transforms are for images, which must end in one size.
  DataConfig data;
  int64_t max_bad_images = 0;
};

/// For a world of one rank. Throws InputError.
PackSource open_for_packing(const World& world, const PackRequest& request, const Poll& poll);

}  // namespace stint
