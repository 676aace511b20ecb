#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "io/file_system.hpp"

namespace stint {

/// What `metrics.jsonl` says about a run's launches.
struct LaunchHistory {
  struct Stop {
    std::string reason;
    std::string detail;
    int exit_code;
  };

  int64_t launches = 0;
  /// Those that logged their end.
  int64_t stops = 0;
  bool has_saved = false;
  /// Of the last launch. It has no stop if it runs, or if it was killed.
  int64_t ranks = 0;
  std::string job_id;
  bool on_gpus = false;
  std::optional<Stop> stop;
  /// The last that were logged, whether or not a checkpoint has them.
  int64_t step = 0;
  int64_t epoch = 0;
  /// Training time that `--resume` brought in from another run.
  double inherited_seconds = 0;

  /// An empty history if the run has no such file.
  static LaunchHistory read(FileSystem& files, const Path& run_directory);

  bool finished() const { return stop && stop->reason == "finished"; }

  /// Notes that the allocation that began at `began` still lasted at `seen`.
  void note_alive(double began, double seen);
  double allocated_seconds() const;

 private:
  /// The last sign of life of each allocation, by its start.
  std::map<double, double> allocations_;
};

}  // namespace stint
