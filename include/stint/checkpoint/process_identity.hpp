#pragma once

#include <string>

namespace stint {

/// Names this process so that another on the same machine can tell whether it still runs, even
/// after its number was used again. Empty if the system does not say.
std::string own_process_identity();

/// True only if that process ran on this machine, since its last boot, and has ended.
bool process_has_ended(const std::string& identity);

}  // namespace stint
