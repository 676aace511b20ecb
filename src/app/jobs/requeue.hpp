#pragma once

#include <optional>
#include <string>

#include "io/file_system.hpp"
#include "train/train_config.hpp"

namespace stint {

struct RequeueDecision {
  /// The exit codes of `stint should-requeue`.
  enum class Next { kRequeue = 0, kEnd = 1, kRestart = 5 };

  Next next;
  std::string reason;
};

/// Whether a run needs another launch, after one whose launcher exited with `code`. The code alone
/// does not tell: mpirun can exit 0 when its ranks were killed, and srun 1. Counts that launch.
/// `restarts_made` is set if the caller can launch again in place.
RequeueDecision decide_requeue(FileSystem& files, const TrainConfig& config, int code,
                               std::optional<int64_t> restarts_made);

struct GpuPin {
  std::string type;
  /// Whether the job is on another type, and has not yet gone back to the queue for that.
  bool goes_back;
};

/// The type of GPU that this Slurm job first had, which is `present` if it has had none.
GpuPin pin_gpu_type(FileSystem& files, const Path& run_directory, const std::string& present);

}  // namespace stint
