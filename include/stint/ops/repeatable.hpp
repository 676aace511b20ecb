#pragma once

#include <c10/core/DeviceType.h>

namespace stint::ops {

/// On a GPU, libtorch's backward passes of `interpolate`, adaptive and 3-D pooling and edge
/// padding, and its mean of a loss per pixel, add up in no fixed order. This replaces them for the
/// whole process, in the dispatcher, so that exported, scripted and C++ models all get it. Only the
/// first call counts.
void use_repeatable_kernels(c10::DeviceType device);

}  // namespace stint::ops
