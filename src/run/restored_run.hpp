#pragma once

#include "run/plan.hpp"
#include "train/run_state.hpp"

namespace stint {

/// A run's state as its plan has it: restored from the checkpoint, or new. It writes nothing.
struct RestoredRun {
  /// Collective. Also tries a user's model on two samples, to refuse at the start what cannot work.
  RestoredRun(const Communicator& ranks, const RunPlan& plan, Transport& transport);

  std::unique_ptr<RunState> state;
  Trial trial;
  /// Whether the run directory's own checkpoint has reached a limit.
  bool finished = false;
  /// A checkpoint that was the best by a measure that this launch has changed.
  std::optional<Position> former_best;
};

}  // namespace stint
