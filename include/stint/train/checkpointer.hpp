#pragma once

#include <optional>
#include <string>

#include "stint/base/clock.hpp"
#include "stint/checkpoint/background_saver.hpp"
#include "stint/checkpoint/save_timer.hpp"
#include "stint/train/control.hpp"
#include "stint/train/run_directory.hpp"
#include "stint/train/run_state.hpp"

namespace stint {

/// Saves a RunState when the loop asks, says when time calls for a save, and deals with saves that
/// fail. Methods that are not const are collective.
class Checkpointer {
 public:
  /// `committed` is the furthest checkpoint in the run directory. Allocates the staging buffer.
  Checkpointer(Communicator ranks, const TrainConfig& config, RunDirectory& directory,
               RunState& state, std::string run_record, std::optional<Position> committed,
               SaveTimer::Kills kills);

  const std::optional<Position>& committed() const { return committed_; }
  /// What a save takes, or a cautious guess before the first.
  double save_seconds() const;

  /// Adds this rank's view to the control message.
  void observe(Control& control) const;
  /// Acts on the merged message. Throws if saving has failed for good.
  void follow(const Control& control);

  /// Starts a save, after the one in flight, unless this position is saved already.
  void save(const Position& position, bool kept = false);
  /// Waits for the save in flight.
  void settle();
  /// Returns once this position is committed, trying again if it must.
  void save_and_wait(const Position& position, bool kept);

 private:
  void conclude(const SaveResult& result);

  Communicator ranks_;
  RunDirectory& directory_;
  RunState& state_;
  std::string run_record_;
  std::optional<Position> committed_;
  std::optional<Position> started_;
  Stopwatch clock_;
  /// Only rank 0's is consulted.
  SaveTimer timer_;
  /// Time spent waiting, to be charged to the next save.
  double stalled_ = 0;
  BackgroundSaver saver_;
};

/// About how large a checkpoint is.
int64_t checkpoint_bytes(const RunState& state);

}  // namespace stint
