#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/file_system.hpp"
#include "train/train_config.hpp"

namespace stint {

struct Submission {
  /// One run, or each run of a sweep in the order of its array tasks.
  std::vector<TrainConfig> runs;
  bool is_sweep = false;
  /// The flags of a single run, which its script repeats.
  std::vector<std::string> train_flags;
  std::vector<std::string> sbatch_options;
  /// The most tasks of a sweep that may run at once.
  std::optional<int64_t> throttle;
  /// A batch script that takes train flags as its arguments.
  std::string script;
  /// A plugin of srun's, or "mpirun". If it is empty, the script chooses.
  std::string mpi;
};

/// Checks every run's config, data and checkpoint, and then queues those that are neither finished
/// nor already queued. The script that it used stays in `submissions/` of the run's or the sweep's
/// directory. If the runs are dry runs, it prints the script instead and writes nothing.
void submit(FileSystem& files, const Submission& submission);

}  // namespace stint
