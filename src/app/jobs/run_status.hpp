#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "io/file_system.hpp"

namespace stint {

/// Holds the id of the Slurm job that `stint submit` last queued for a run.
inline constexpr const char* kJobFile = ".job";

struct RunStatus {
  Path run_dir;
  /// "running", "stopped", "finished" or "failed".
  std::string state = "stopped";
  std::string reason;
  /// Steps and whole epochs: as logged if it runs, else as saved.
  int64_t step = 0;
  int64_t epoch = 0;
  /// From 0 to 1, towards the nearest limit.
  std::optional<double> progress;
  std::string best_metric;
  std::optional<double> best_value;
  std::string best_checkpoint;
  /// From 1, among the runs that have the same best metric.
  std::optional<int64_t> rank;
  int64_t restarts = 0;
  int64_t ranks = 0;
  std::string job_id;
  /// Training and validation time that the latest checkpoint kept, over all allocated time.
  std::optional<double> goodput;
  double allocated_seconds = 0;
  /// With any that `--resume` brought in.
  double kept_seconds = 0;

  Json to_json() const;
};

/// `path` if it is a run directory, else the run directories in it. Throws InputError for none.
std::vector<Path> find_runs(FileSystem& files, const Path& path);

/// Reads only, and needs no Slurm. It takes up to two seconds if any run is locked. The best run
/// comes first.
std::vector<RunStatus> read_statuses(FileSystem& files, const std::vector<Path>& runs);

}  // namespace stint
