#pragma once

#include <span>

namespace stint {

/// For the host's memory, on any thread.
bool all_finite(std::span<const float> values);

}  // namespace stint
