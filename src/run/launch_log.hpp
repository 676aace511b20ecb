#pragma once

#include <string>

#include "run/plan.hpp"
#include "run/run_directory.hpp"
#include "train/run_state.hpp"

/// What a launch says of itself, in the log and in `metrics.jsonl`.
namespace stint {

/// Logs what is about to be trained, and warns of what is odd about it.
void describe_run(const RunPlan& plan, const RunState& state, const Trial& trial,
                  const Transport& transport);

void record_start(const RunPlan& run, RunState& state, int ranks, const Allocation& allocation,
                  const RunDirectory& directory);

/// Also syncs the file, and only warns if that fails.
void record_stop(RunState& state, const std::string& reason, ExitCode code,
                 const std::string& detail);

}  // namespace stint
