#pragma once

#include <memory>

#include "stint/data/source.hpp"

namespace stint {

/// Vectors of 784 standard normal values with random labels. A row is computed from its number and
/// `stream` when it is read, so every rank sees the same data and any size takes no memory.
std::shared_ptr<const Source> make_synthetic_source(int64_t rows, int64_t classes, TargetKind kind,
                                                    int stream);

}  // namespace stint
