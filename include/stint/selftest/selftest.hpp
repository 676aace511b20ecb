#pragma once

#include "stint/comm/world.hpp"
#include "stint/config/train_config.hpp"

namespace stint {

/// Collective. Tries the ranks, `config.device` and the file system of `config.run_dir`, and shows
/// the promise on them. Rank 0 prints a line for each check. It leaves no file behind.
ExitCode selftest(const World& world, const TrainConfig& config);

}  // namespace stint
