#pragma once

#include "comm/world.hpp"
#include "train/train_config.hpp"

namespace stint {

/// Collective. Tries the ranks, `config.device` and the file system of `config.run_dir`, and that a
/// resume is exact. Rank 0 prints a line for each check. It leaves no file behind.
ExitCode selftest(const World& world, const TrainConfig& config);

}  // namespace stint
