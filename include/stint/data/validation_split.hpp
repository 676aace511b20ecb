#pragma once

#include <string>
#include <utility>

#include "stint/data/shard_index.hpp"

namespace stint {

struct SplitRule {
  /// "sample", "block" or "shard": what stays together.
  std::string by;
  double fraction;
  int64_t seed;
};

/// The training and the validation side of a source. Each gets at least one unit. `index` is null,
/// and `blocks` empty, for data that has no files.
std::pair<Dataset, Dataset> split_for_validation(const std::shared_ptr<const Source>& source,
                                                 const ShardIndex* index, const Blocks& blocks,
                                                 const SplitRule& rule);

}  // namespace stint
