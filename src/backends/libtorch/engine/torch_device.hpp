#pragma once

#include <c10/core/Device.h>

#include "device/device.hpp"

namespace stint {

/// libtorch's name for a device. It has a file of its own, so that tests can link another answer.
c10::Device torch_device(const Device& device);

}  // namespace stint
