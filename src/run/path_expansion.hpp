#pragma once

#include <string>

#include "io/file_system.hpp"

namespace stint {

/// Expands `~` at the start, `$NAME` and `${NAME}` in a path from a config file, as a shell would
/// on the command line. `$$` is one `$`. Throws InputError for a variable that is not set, or if
/// the path also exists as it is written, which starts at `base`.
std::string expand_path(const std::string& text, const Path& base);

/// Only the `~`, which a shell leaves in `--flag=~/x`.
std::string expand_home(const std::string& text);

}  // namespace stint
