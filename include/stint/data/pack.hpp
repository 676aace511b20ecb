#pragma once

#include <functional>
#include <memory>

#include "stint/data/shard_index.hpp"

namespace stint {

struct PackConfig {
  Path output;
  bool shuffle = true;
  int64_t seed = 0;
  /// Of values, before compression.
  int64_t shard_bytes = int64_t{256} << 20U;
};

/// Hears how much of the work is done, from 0 to 1. It may throw, to end the work.
using PackProgress = std::function<void(double share)>;

/// Writes the rows of `index` as shards with the datasets `inputs` and `targets`, in small gzip
/// chunks of whole rows. It reads each chunk once and holds about one shard in memory, whatever the
/// size of the data. The output folder appears only when it is whole. Returns the number of shards.
int64_t pack(const std::shared_ptr<const ShardIndex>& index, const PackConfig& config,
             const PackProgress& progress);

}  // namespace stint
