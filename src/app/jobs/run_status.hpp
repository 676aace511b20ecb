#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "io/file_system.hpp"
#include "metrics/launch_history.hpp"

namespace stint {

/// Holds the id of the Slurm job that `stint submit` last queued for a run.
inline constexpr const char* kJobFile = ".job";

struct RunStatus {
  Path run_dir;
  /// "running", "stopped", "finished" or "failed".
  std::string state = "stopped";
  std::string reason;
  /// Only while it trains.
  std::optional<double> loss;
  std::optional<double> seconds_left;
  /// Steps and whole epochs: as they are now if it trains, else as saved.
  int64_t step = 0;
  int64_t epoch = 0;
  /// Of a language model. The last two are the latest that were logged.
  std::optional<int64_t> tokens;
  std::optional<double> tokens_per_sec;
  std::optional<double> perplexity;
  /// From 0 to 1, towards the nearest limit.
  std::optional<double> progress;
  std::string best_metric;
  bool lower_is_better = true;
  std::optional<double> best_value;
  std::string best_checkpoint;
  /// From 1, among the runs that have the same best metric.
  std::optional<int64_t> rank;
  int64_t restarts = 0;
  int64_t ranks = 0;
  std::string job_id;
  /// Training and validation time that is kept or under way, over all allocated time.
  std::optional<double> goodput;
  double allocated_seconds = 0;
  /// With any that `--resume` brought in.
  double kept_seconds = 0;

  /// The first step that a launch computed otherwise than the one before it.
  std::optional<int64_t> differs_at;

  Json to_json() const;
};

/// `path` if it is a run directory, else the run directories in it. Throws InputError for none.
std::vector<Path> find_runs(FileSystem& files, const Path& path);

/// Whether the last launch that ended in order finished the run.
bool ended_finished(FileSystem& files, const Path& run, const LaunchHistory& history);

/// Reads only, and asks squeue, if it is there, of runs that wait for a job. It takes up to two
/// seconds if any run is locked. The best run comes first.
std::vector<RunStatus> read_statuses(FileSystem& files, const std::vector<Path>& runs);

/// A sweep's folder stands for its best run. Any other path stays as it is.
std::string best_run_in(const std::string& path);

}  // namespace stint
