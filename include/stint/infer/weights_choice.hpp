#pragma once

#include <optional>
#include <string>

#include "stint/checkpoint/recovery.hpp"
#include "stint/config/sweep.hpp"
#include "stint/train/run_record.hpp"

namespace stint {

struct InferenceRequest {
  TrainFlags flags;
  /// "best", "latest", a name or a path. Empty for the best if there is one, and else the latest.
  std::string checkpoint;
  bool needs_targets = true;
};

/// What the flags of `eval` or `predict` come to.
struct WeightsChoice {
  Path file;
  /// Nothing for `--init-weights`, and then `record` is empty.
  std::optional<Checkpoint> checkpoint;
  RunRecord record;
  /// The checkpoint's settings under the flags.
  TrainConfig config;
  /// If so, `config.data` names only the data to run on. Else that is its validation side.
  bool uses_all_data = false;
};

/// Collective.
WeightsChoice choose_weights(const Communicator& ranks, const InferenceRequest& request);

}  // namespace stint
