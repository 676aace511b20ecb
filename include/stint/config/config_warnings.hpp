#pragma once

#include <string>
#include <vector>

#include "stint/config/train_config.hpp"

namespace stint {

/// Settings that are allowed, but do nothing or less than the user may think.
std::vector<std::string> warnings_about(const TrainConfig& config, bool on_gpu);

}  // namespace stint
