#include <fmt/format.h>

#include "app/jobs/submission.hpp"
#include "base/text.hpp"
#include "metrics/launch_history.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/stop_watcher.hpp"

namespace stint {
namespace {

RequeueDecision give_up(FileSystem& files, const Path& run, const std::string& reason) {
  if (std::filesystem::is_directory(run) && !recorded_failure(files, run)) {
    record_failure(files, run, reason);
  }
  return {false, reason};
}

RequeueDecision judge(FileSystem& files, const TrainConfig& config, int code) {
  const Path run = config.run_dir;
  const auto is = [&](ExitCode expected) { return code == static_cast<int>(expected); };
  if (has_lasting_failure(files, run))
    return {false, "another launch would fail alike; see the log"};
  const bool crashed = launch_is_open(files, run);
  if (is(ExitCode::kBadInput) || is(ExitCode::kRunDirectory) || is(ExitCode::kDiverged) ||
      (is(ExitCode::kFailure) && !crashed)) {
    const std::string reason = fmt::format("the launch exited {}; see its log", code);
    // An open launch may be another job's, whose count is not ours to touch.
    return crashed ? RequeueDecision{false, reason} : give_up(files, run, reason);
  }
  if (is(ExitCode::kFinished) && !crashed && !is_queued(files, run) &&
      LaunchHistory::read(files, run).finished()) {
    return {false, "the run is finished"};
  }
  if (files.exists(run / kStopFile)) return {false, (run / kStopFile).string() + " exists"};
  if (!count_requeue(files, run, config.max_failed_launches)) {
    return give_up(files, run,
                   fmt::format("{} in a row saved nothing (--max-failed-launches)",
                               counted(config.max_failed_launches, "launch")));
  }
  return {true, is(ExitCode::kRunAgain) ? "the launch stopped early" : "a rank died"};
}

}  // namespace

RequeueDecision decide_requeue(FileSystem& files, const TrainConfig& config, int code) {
  if (config.dry_run) return {false, "it was a dry run"};
  RequeueDecision decision = judge(files, config, code);
  if (!decision.requeue) clear_requeue_count(files, config.run_dir);
  return decision;
}

}  // namespace stint
