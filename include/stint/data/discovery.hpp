#pragma once

#include <string>
#include <vector>

#include "stint/io/file_system.hpp"

namespace stint {

/// Expands ranges such as `{000..009}` and lists such as `{a,b}`, as a shell does.
std::vector<std::string> expand_braces(const std::string& pattern);

/// The HDF5 files that a file, folder, glob or brace range names, in natural order. Other files in
/// a folder or glob are passed over, unless their names claim to be HDF5. Throws InputError if
/// there are none.
std::vector<Path> find_shards(const std::string& pattern);

/// The paths relative to the deepest folder that holds them all.
std::vector<std::string> relative_names(const std::vector<Path>& paths);

}  // namespace stint
