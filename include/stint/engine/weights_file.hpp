#pragma once

#include <vector>

#include "stint/io/safetensors.hpp"

namespace stint {

/// Fills a model's tensors from a safetensors file. Throws InputError, listing the tensors that are
/// missing, unexpected or misshapen, unless the two match exactly.
void load_weights(const SafetensorsReader& file, const std::vector<TensorRef>& tensors);

}  // namespace stint
