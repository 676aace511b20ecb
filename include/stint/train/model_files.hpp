#pragma once

#include "stint/checkpoint/store.hpp"
#include "stint/comm/communicator.hpp"
#include "stint/config/train_config.hpp"

/// A run keeps a copy of each file that `--model` and `--eval-model` name.
namespace stint {

/// Collective. A file that is gone is replaced by the run's copy. Returns each file's digest, by
/// the name of its flag.
Json settle_model_files(const Communicator& ranks, TrainConfig& config);

/// `may_replace` is false for a run that goes on with the same graphs.
void copy_model_files(FileSystem& files, CheckpointStore& store, const TrainConfig& config,
                      bool may_replace);

}  // namespace stint
