#pragma once

#include <functional>

#include "stint/cli/commands.hpp"
#include "stint/comm/world.hpp"
#include "stint/config/train_config.hpp"

namespace stint {

/// Runs a command on every rank, under the watchdog, and returns its exit code. With `--ranks` it
/// starts them. An error is printed once.
///
/// `read` runs before MPI starts. Its result gives `--ranks` and `--hang-timeout`, and must be the
/// same on all ranks.
int run_on_ranks(const std::string& command, const Arguments& arguments,
                 const std::function<TrainConfig()>& read,
                 const std::function<ExitCode(const World&, const TrainConfig&)>& work);

}  // namespace stint
