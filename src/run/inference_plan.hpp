#pragma once

#include <optional>
#include <string>

#include "checkpoint/recovery.hpp"
#include "run/plan.hpp"
#include "run/run_record.hpp"
#include "run/sweep.hpp"

namespace stint {

struct InferenceRequest {
  TrainFlags flags;
  /// "best", "latest", a name or a path. Empty for the best if there is one, and else the latest.
  std::string checkpoint;
  bool needs_targets = true;
};

/// Collective. `run` is a run directory, a checkpoint or empty, and `name` is as above.
Checkpoint pick_checkpoint(const Communicator& ranks, const Path& run, const std::string& name);

/// Collective. The start of the plan for `eval` and `predict`: the checkpoint's settings under the
/// flags. With `--init-weights` there is no checkpoint.
StartPlan choose_weights(const Communicator& ranks, const InferenceRequest& request);

/// Collective. The rest of the plan for `eval` and `predict`, from what `choose_weights` gave. The
/// data to run on is the plan's validation side. Without `needs_targets`, those may be zeros, which
/// the plan's `use` then says.
RunPlan plan_inference(const World& world, Device& device, StartPlan start, bool needs_targets);

}  // namespace stint
