#pragma once

#include "stint/data/source.hpp"

namespace stint {

/// The same inputs, with zeros for targets. It is for data that has none.
std::shared_ptr<const Source> with_blank_targets(std::shared_ptr<const Source> source,
                                                 TensorSpec target);

}  // namespace stint
