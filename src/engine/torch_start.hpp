#pragma once

#include "torch_device.hpp"

namespace stint {

/// Readies libtorch to compute on a device. Throws InputError if this build of it cannot.
c10::Device open_torch_device(const Device& device);

}  // namespace stint
