#pragma once

#include <string>

#include "stint/train/run_directory.hpp"
#include "stint/train/run_setup.hpp"

/// The `start` and `stop` records of `metrics.jsonl`.
namespace stint {

void record_start(const RunSetup& run, int ranks, const Allocation& allocation,
                  const RunDirectory& directory);

/// Also syncs the file, and only warns if that fails.
void record_stop(RunState& state, const std::string& reason, ExitCode code,
                 const std::string& detail);

}  // namespace stint
