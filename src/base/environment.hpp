#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>

#include "base/text.hpp"

namespace stint {

/// Nothing if the variable is unset or empty.
inline std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

inline std::optional<int64_t> environment_integer(const char* name) {
  return parse_integer(environment(name).value_or(""));
}

/// Only for start-up: no other thread may be reading the environment.
inline void set_environment(const char* name, const char* value) { ::setenv(name, value, 1); }

}  // namespace stint
