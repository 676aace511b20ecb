#pragma once

#include <span>

#include "data/source.hpp"
#include "sources/common/format.hpp"

namespace stint {

/// Numbers the classes of all sides, as the run has if it is trained already. Throws InputError for
/// labels that would mean one thing to the model and another in the data.
Classes number_classes(std::span<const DataSide> sides, const DataRequest& request,
                       const Json& earlier);

/// Throws InputError if the two are known to have no class in common. `first` holds the training
/// rows and `second` the validation rows, and they may be one side.
void check_classes_overlap(const DataSide& first, const Dataset& train, const DataSide& second,
                           const Dataset& validation);

}  // namespace stint
