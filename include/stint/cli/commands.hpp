#pragma once

#include <string>
#include <vector>

#include "stint/base/error.hpp"

namespace stint {

/// What follows the command's name.
using Arguments = std::vector<std::string>;

ExitCode train_command(const Arguments& arguments);
std::string train_help();

ExitCode verify_command(const Arguments& arguments);
std::string verify_help();

}  // namespace stint
