#pragma once

#include <string>
#include <vector>

#include "device/device.hpp"
#include "io/safetensors.hpp"

namespace stint {

/// Fills a model's tensors from a safetensors file, and returns how many that were. Those that
/// `skipped` names, by `names_tensor`, are left out on both sides. Throws InputError, listing the
/// tensors that are missing, unexpected or misshapen, unless the rest match exactly.
int64_t load_weights(const SafetensorsReader& file, Device& device, std::vector<TensorRef> tensors,
                     const std::vector<std::string>& skipped = {});

}  // namespace stint
