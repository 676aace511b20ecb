#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stint/comm/world.hpp"
#include "stint/data/dataset_choice.hpp"
#include "stint/data/pack.hpp"
#include "stint/data/source.hpp"

namespace stint {

struct PackRequest {
  /// HDF5 shards, or images, or an NPY or IDX file of inputs and then one of targets.
  std::vector<std::string> sources;
  DatasetNames names;
  std::string labels;
  /// For images, which must end in one size.
  std::string transforms;
  std::optional<int64_t> first_rows;
  int64_t max_bad_images = 0;
  int64_t memory_budget = 0;
};

/// For a world of one rank. Throws InputError.
PackSource open_for_packing(const World& world, const PackRequest& request, const Poll& poll);

}  // namespace stint
