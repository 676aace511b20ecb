#pragma once

#include "checkpoint/recovery.hpp"
#include "checkpoint/store.hpp"
#include "metrics/launch_history.hpp"
#include "train/train_config.hpp"

namespace stint {

/// Going back to an earlier checkpoint of a run. The run directory lists each `--rewind-to` that
/// was made, so that a requeued job with the same flags goes on instead.

/// Collective. Under `--rewind-to`, the recovery that goes back. Nothing if that was done before.
std::optional<Recovery> plan_rewind(const Communicator& ranks, FileSystem& files,
                                    const TrainConfig& config);

bool was_rewound_to(FileSystem& files, const Path& run, const Position& position);

/// On the owner. Sets the later checkpoints aside, with a copy of the metrics, and lists the
/// rewind.
void make_rewind(FileSystem& files, CheckpointStore& store, const TrainConfig& config,
                 const Recovery& recovery);

/// On rank 0. Throws InputError if `--resume` names a checkpoint of this run that it would pass
/// over.
void check_resume_path(FileSystem& files, const TrainConfig& config, const Checkpoint& latest,
                       const LaunchHistory& history);

}  // namespace stint
