#include "base/version.hpp"

namespace stint {

std::string_view version() { return STINT_VERSION; }

}  // namespace stint
