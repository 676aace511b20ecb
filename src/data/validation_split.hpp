#pragma once

#include <set>
#include <string>
#include <utility>

#include "data/source.hpp"

namespace stint {

struct SplitRule {
  /// "sample", "block" or "shard": what stays together. Or "tail", for the last rows.
  std::string by;
  double fraction;
  int64_t seed;
  /// If so, a tail starts with a block.
  bool keeps_blocks_whole = false;
};

/// The training and the validation side of a source's first `rows`. Each gets at least one unit.
/// `file_starts` has the first row of each file. It and `blocks` are empty for data that has no
/// files.
std::pair<Dataset, Dataset> split_for_validation(const std::shared_ptr<const Source>& source,
                                                 int64_t rows, const std::set<int64_t>& file_starts,
                                                 const Blocks& blocks, const SplitRule& rule);

}  // namespace stint
