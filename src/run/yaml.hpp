#pragma once

#include <string>

#include "base/json.hpp"
#include "io/file_system.hpp"

namespace stint {

/// Reads a YAML file that holds one map. Scalars come back as text, for whoever knows their type to
/// parse. Throws InputError for a repeated key, or past 1 MiB, 16 levels, 100,000 values or 1,000
/// keys in a map.
Json read_yaml_map(const Path& path);

/// A map as YAML, one key per line.
std::string yaml_text(const Json& map);

}  // namespace stint
