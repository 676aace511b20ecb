#pragma once

#include "stint/cli/commands.hpp"
#include "stint/config/config_builder.hpp"

namespace stint {

/// Reads the flags of `train` and the config files that they name. Flags win wherever they stand.
/// Throws InputError.
ConfigBuilder read_train_flags(const Arguments& arguments);

}  // namespace stint
