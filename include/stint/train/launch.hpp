#pragma once

#include "stint/comm/world.hpp"
#include "stint/config/train_config.hpp"

namespace stint {

/// Collective. Starts, resumes or recovers the run that `config` describes, and trains until it is
/// finished or has to stop. Failures that all ranks know of are thrown as AgreedError.
ExitCode launch(const World& world, TrainConfig config);

}  // namespace stint
