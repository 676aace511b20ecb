#pragma once

#include "comm/transport.hpp"
#include "comm/world.hpp"

namespace stint {

/// The job that the tests run in. Use EXPECT, not ASSERT: a rank that returns early hangs the rest.
const World& test_world();

/// For the device that the program's first argument names, as `--device` does.
Transport& test_transport();

}  // namespace stint
