#pragma once

#include <optional>
#include <string>

#include "stint/base/json.hpp"

namespace stint {

/// Says how two values of RunData::identity differ. Nothing if they describe the same data.
std::optional<std::string> data_difference(const Json& before, const Json& now);

}  // namespace stint
