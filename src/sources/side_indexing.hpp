#pragma once

#include <vector>

#include "sources/common/format.hpp"

namespace stint {

/// Collective. Finds and indexes the training data, and then any validation data of its own. It
/// fills in `config` with what was guessed. A file that both name is left out of the first.
///
/// `earlier` is the identity that the run's checkpoint holds, and `guesses` gets what this one must
/// keep.
std::vector<DataSide> index_sides(const World& world, const DataRequest& request,
                                  const Json& earlier, const Poll& poll, DataConfig& config,
                                  Json& guesses);

/// "training" or "validation": the key of the first or the second side in the identity.
const char* side_name(const DataRequest& request, size_t place);

}  // namespace stint
