#include "stint/train/launch_log.hpp"

#include "stint/base/clock.hpp"
#include "stint/base/log.hpp"

namespace stint {

void record_start(const RunSetup& run, int ranks, const Allocation& allocation,
                  const RunDirectory& directory) {
  Json record{{"event", "start"},
              {"step", run.state().progress.step},
              {"ranks", ranks},
              {"lanes", run.config.lanes()},
              {"threads", run.config.threads.value_or(1)},
              {"device", run.state().device.is_gpu() ? "cuda" : "cpu"},
              {"resumed_from", nullptr},
              {"startup_seconds", process_seconds()},
              {"training_seconds", run.state().progress.seconds},
              {"allocated_since", allocation.since},
              {"time", unix_time()}};
  if (run.start) {
    record["resumed_from"] = run.recovery.checkpoint ? run.start->manifest.position.name()
                                                     : run.start->directory.string();
  }
  if (!allocation.job_id.empty()) record["job_id"] = allocation.job_id;
  if (const auto beat = directory.predecessor()) {
    record["predecessor"] = {{"allocated_since", beat->allocated_since}, {"time", beat->time}};
  }
  run.state().metrics.add_event(record);
}

void record_stop(RunState& state, const std::string& reason, ExitCode code,
                 const std::string& detail) {
  state.metrics.add_event({{"event", "stop"},
                           {"step", state.progress.step},
                           {"reason", reason},
                           {"detail", detail},
                           {"exit_code", static_cast<int>(code)},
                           {"time", unix_time()}});
  try {
    state.metrics.sync();
  } catch (const Error& error) {
    log::warn("the last records are missing from {}: {}", kMetricsFile, error.what());
  }
}

}  // namespace stint
