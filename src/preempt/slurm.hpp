#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stint {

/// A batch script or `--ranks` that can launch the ranks again sets this to how often it has.
inline constexpr const char* kRestartsVariable = "STINT_RESTARTS_MADE";

/// The lines that squeue prints for these arguments, with none of the user's filters. Times are
/// Unix times. Nothing if it fails, or is not there.
std::optional<std::vector<std::string>> ask_squeue(std::vector<std::string> arguments,
                                                   double timeout);

/// `SlurmJob::id`, without asking Slurm for the rest.
std::string own_job_id();

/// The Slurm job that this process runs in, as far as it is known. Times are Unix times.
struct SlurmJob {
  /// As squeue and scancel take it: `123`, or `123_4` for an array's task. Empty outside Slurm.
  std::string id;
  std::optional<double> start_time;
  std::optional<double> end_time;

  /// From the environment, and from `squeue` where that lacks a time. Never waits for long.
  static SlurmJob detect();

  /// How long from `now` a launch may last. It leaves the batch script time to requeue the job,
  /// which it can no longer do once the limit is reached.
  std::optional<double> usable_seconds(double now) const;
};

}  // namespace stint
