#pragma once

#include <string>

#include "preempt/stop_watcher.hpp"
#include "train/checkpointer.hpp"
#include "train/reporter.hpp"
#include "train/stepper.hpp"

namespace stint {

struct Ending {
  ExitCode code;
  /// The limit that finished the run, or what stopped the launch.
  std::string reason;
};

/// The loop. Every decision follows from the run's state and the merged control message, so all
/// ranks take the same branch.
class Trainer {
 public:
  /// `deadline` is when this rank must have ended, in `process_seconds`.
  Trainer(const Communicator& ranks, Transport& transport, const TrainConfig& config,
          const RunData& data, const SaveTarget& directory, RunState& state,
          Checkpointer& checkpointer, std::optional<double> deadline, LaunchHistory earlier);

  /// Collective. Returns once the last checkpoint is committed.
  Ending run();

 private:
  Ending loop();
  void train_step();
  /// Returns false if the launch has to stop first.
  bool validate();

  /// Reports the validation and the epoch that end at this step, and saves.
  void close_step();
  Control observe();
  void follow(const Control& control, int64_t count);
  Position position() const;
  Position closed_position() const;
  bool keeps_checkpoint() const;

  bool is_root_;
  const TrainConfig& config_;
  RunState& state_;
  const SaveTarget& directory_;
  Checkpointer& checkpointer_;
  Stepper stepper_;
  Reporter reporter_;
  StopWatcher stop_watcher_;
  Stopwatch since_last_round_;
  int64_t first_step_;
  uint64_t stop_reasons_ = 0;
  bool save_due_ = false;
  /// Whether an earlier launch has taken the plain name of `first_step_`.
  bool first_step_saved_;
};

}  // namespace stint
