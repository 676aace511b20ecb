#pragma once

#include "stint/comm/world.hpp"

namespace stint {

/// The job that the tests run in. Use EXPECT, not ASSERT: a rank that returns early hangs the rest.
const World& test_world();

}  // namespace stint
