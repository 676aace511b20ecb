#pragma once

#include <string>

#include "stint/config/train_config.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

struct RequeueDecision {
  bool requeue;
  std::string reason;
};

/// Whether a run needs another launch, after one whose launcher exited with `code`. The code alone
/// does not tell: mpirun can exit 0 when its ranks were killed, and srun 1. Counts the requeue.
RequeueDecision decide_requeue(FileSystem& files, const TrainConfig& config, int code);

}  // namespace stint
