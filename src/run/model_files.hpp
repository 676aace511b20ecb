#pragma once

#include "checkpoint/store.hpp"
#include "comm/communicator.hpp"
#include "train/train_config.hpp"

/// A run keeps a copy of each file that `--model` and `--eval-model` name.
namespace stint {

/// Collective. A file that is gone is replaced by the run's copy. Returns each file's digest, by
/// the name of its flag.
Json find_model_files(const Communicator& ranks, TrainConfig& config);

/// `may_replace` is false for a run that goes on with the same graphs.
void copy_model_files(FileSystem& files, CheckpointStore& store, const TrainConfig& config,
                      bool may_replace);

}  // namespace stint
