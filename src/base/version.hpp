#pragma once

#include <string_view>

namespace stint {

std::string_view version();

}  // namespace stint
