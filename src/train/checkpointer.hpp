#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "checkpoint/background_saver.hpp"
#include "checkpoint/live_progress.hpp"
#include "checkpoint/save_timer.hpp"
#include "train/control.hpp"
#include "train/run_state.hpp"
#include "train/train_config.hpp"

namespace stint {

/// A run directory, as far as saving needs it.
struct SaveTarget {
  FileSystem& files;
  CheckpointStore& store;
  Path path;
  /// On rank 0: whether another job has taken the directory over. The second throws if so, and is
  /// the slower and surer.
  std::function<bool()> lost;
  std::function<void()> check_still_owner;
  /// For `stint status`. Cheap.
  std::function<void(const LiveProgress&)> show;
};

/// Saves a RunState when the loop asks, says when time calls for a save, and deals with saves that
/// fail. Methods that are not const are collective.
class Checkpointer {
 public:
  /// `committed` is the furthest checkpoint in the run directory. Collective.
  Checkpointer(Communicator ranks, const TrainConfig& config, const SaveTarget& directory,
               RunState& state, std::string run_record, std::optional<Position> committed,
               SaveTimer::Kills kills);

  const std::optional<Position>& committed() const { return committed_; }
  /// Whether a checkpoint of this step is committed or on its way.
  bool has_step(int64_t step) const {
    return std::max(committed_, started_).value_or(Position{-1}).step == step;
  }

  /// What a save takes, or a cautious guess before the first.
  double save_seconds() const;

  /// Adds this rank's view to the control message.
  void observe(Control& control) const;
  /// Acts on the merged message. Throws if saving has failed for good.
  void follow(const Control& control);

  /// Starts a save, after the one in flight, unless this position is saved already.
  void save(const Position& position, bool kept = false);
  /// Waits for the save in flight.
  void wait();
  /// Returns once this position is committed, trying again if it must.
  void save_and_wait(const Position& position, bool kept);

 private:
  void conclude(const SaveResult& result);
  void wait_for_retry() const;
  bool has_room_for(int64_t checkpoints) const;

  Communicator ranks_;
  SaveTarget directory_;
  RunState& state_;
  std::string run_record_;
  std::optional<Position> committed_;
  std::optional<Position> started_;
  /// Whether that save is the best or one to keep. No later state can stand in for it, so if it
  /// fails, training waits while the staged copy is tried again.
  bool is_irreplaceable_ = false;
  Stopwatch clock_;
  /// Only rank 0's is consulted.
  /// Whether a save copies the state, so that training goes on while it is written.
  std::optional<bool> copies_;
  SaveTimer timer_;
  /// Time spent waiting, to be charged to the next save.
  double stalled_ = 0;
  BackgroundSaver saver_;
};

/// About how large a checkpoint is.
int64_t checkpoint_bytes(const RunState& state);

}  // namespace stint
