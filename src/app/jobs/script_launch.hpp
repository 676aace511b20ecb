#pragma once

#include "train/train_config.hpp"

namespace stint {

/// Becomes the Python that runs the config's script. The settings that were given override the
/// script's keywords. It only returns by throwing.
[[noreturn]] void become_script(const TrainConfig& config);

}  // namespace stint
