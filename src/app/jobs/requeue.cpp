#include "app/jobs/requeue.hpp"

#include <fmt/format.h>

#include "app/jobs/run_status.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"
#include "metrics/launch_history.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/slurm.hpp"
#include "preempt/stop_watcher.hpp"

namespace stint {
namespace {

using Next = RequeueDecision::Next;

constexpr int64_t kUsualRestarts = 3;

RequeueDecision give_up(FileSystem& files, const Path& run, const std::string& reason) {
  failure_of([&] {
    if (is_folder(run) && !recorded_failure(files, run)) record_failure(files, run, reason);
  });
  return {Next::kEnd, reason};
}

bool may_restart(const TrainConfig& config, std::optional<int64_t> restarts_made) {
  constexpr double kLeastSeconds = 30;
  if (!restarts_made || *restarts_made >= config.restarts.value_or(kUsualRestarts)) return false;
  return SlurmJob::detect().usable_seconds(unix_time()).value_or(kLeastSeconds) >= kLeastSeconds;
}

RequeueDecision judge(FileSystem& files, const TrainConfig& config, int code, bool restarts) {
  const Path run = config.run_dir;
  const auto is = [&](ExitCode expected) { return code == static_cast<int>(expected); };
  const bool crashed = launch_is_open(files, run);
  // In a Slurm job, exit 1 may be srun's own.
  const bool is_marked = has_lasting_failure(files, run) ||
                         (is(ExitCode::kFailure) && !crashed && own_job_id().empty());
  if (is_marked || is(ExitCode::kBadInput) || is(ExitCode::kRunDirectory) ||
      is(ExitCode::kDiverged)) {
    const std::string reason = fmt::format("the launch exited {}; see its log", code);
    // An open launch may be another job's, whose count is not ours to touch.
    return crashed ? RequeueDecision{Next::kEnd, reason} : give_up(files, run, reason);
  }
  if (is(ExitCode::kFinished) && !crashed && !is_queued(files, run) &&
      ended_finished(files, run, LaunchHistory::read(files, run)))
    return {Next::kEnd, "the run is finished"};
  if (files.exists(run / kStopFile)) return {Next::kEnd, (run / kStopFile).string() + " exists"};
  const bool has_stopped = is(ExitCode::kRunAgain) && !crashed;
  // If the disk is full, only a launch that has counted itself or saved may be followed by another.
  bool is_within_limit = crashed || has_stopped;
  failure_of([&] { is_within_limit = count_requeue(files, run, config.max_failed_launches); });
  if (!is_within_limit) {
    return give_up(files, run,
                   fmt::format("{} in a row saved nothing (--max-failed-launches)",
                               counted(config.max_failed_launches, "launch")));
  }
  if (has_stopped) return {Next::kRequeue, "the launch stopped early"};
  return {restarts ? Next::kRestart : Next::kRequeue,
          crashed ? "a rank died or hung" : "the ranks did not start"};
}

}  // namespace

RequeueDecision decide_requeue(FileSystem& files, const TrainConfig& config, int code,
                               std::optional<int64_t> restarts_made) {
  if (config.dry_run) return {Next::kEnd, "it was a dry run"};
  const bool restarts = may_restart(config, restarts_made);
  // Only the script knows its run directory. Each launch counts those that failed before it.
  if (config.is_script() && !config.given.contains("run-dir")) {
    const std::string reason = fmt::format("the script exited {}", code);
    const bool may_be_sruns = code == static_cast<int>(ExitCode::kFailure) && restarts;
    if ((code <= static_cast<int>(ExitCode::kDiverged) && !may_be_sruns) ||
        has_lasting_failure(files, config.run_dir))
      return {Next::kEnd, reason};
    const bool has_died = code != static_cast<int>(ExitCode::kRunAgain);
    return {has_died && restarts ? Next::kRestart : Next::kRequeue, reason};
  }
  try {
    RequeueDecision decision = judge(files, config, code, restarts);
    if (decision.next == Next::kEnd)
      failure_of([&] { clear_requeue_count(files, config.run_dir); });
    return decision;
  } catch (const PassingError& error) {
    return {Next::kRequeue, error.what()};
  }
}

GpuPin pin_gpu_type(FileSystem& files, const Path& run_directory, const std::string& present) {
  // The job, its first type, and a third line once it has gone back.
  const Path note = run_directory / ".gpu-type";
  const std::vector<std::string> lines = split(files.read_note(note), '\n');
  const bool is_known = lines.size() > 1 && lines[0] == own_job_id();
  const GpuPin pin{is_known ? lines[1] : present,
                   is_known && lines.size() == 2 && lines[1] != present};
  if (is_known && !pin.goes_back) return pin;
  files.make_directories(run_directory);
  files.write_text(note,
                   fmt::format("{}\n{}{}", own_job_id(), pin.type, is_known ? "\nasked" : ""));
  return pin;
}

}  // namespace stint
