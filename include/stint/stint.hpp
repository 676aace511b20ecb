#pragma once

/// Stint as a library: register what is yours, then call `stint::main`. This header and those that
/// it includes are all that a program may rely on. docs/models.md has an example.

#include "stint/base/error.hpp"
#include "stint/cli/main.hpp"
#include "stint/model/model.hpp"
#include "stint/model/registry.hpp"
