#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "stint/comm/world.hpp"
#include "stint/metrics/launch_history.hpp"
#include "stint/train/run_record.hpp"
#include "stint/train/run_state.hpp"

namespace stint {

/// Builds a run's state from its settings, its data and its checkpoint, and checks that they fit.
/// It writes nothing. Call its steps in order; each is collective.
class RunSetup {
 public:
  RunSetup(const World& world, FileSystem& files, TrainConfig settings);

  /// `wanted` is a value of `--device`.
  void open_device(const std::string& wanted);
  void find_start();
  /// What to load for `take_data`.
  DataRequest data_request() const;
  void take_data(RunData loaded);
  void build_model();
  void restore();
  /// Logs what is about to be trained, and warns of what is odd about it.
  void describe() const;

  /// Null before `open_device`.
  Transport* transport() const { return transport_.get(); }
  RunState& state() const { return *state_; }
  /// Whether the run directory's own checkpoint has reached a limit.
  bool finished() const;
  /// Whether the run directory has not trained with these model files yet.
  bool has_new_graph() const;

  /// With everything that was guessed or inherited filled in.
  TrainConfig config;
  Recovery recovery;
  /// Only on rank 0.
  LaunchHistory history;
  /// From the run directory, or from `--resume`.
  std::optional<Checkpoint> start;
  RunData data;
  RunRecord record;
  /// A checkpoint that was the best by a measure that this launch has changed.
  std::optional<Position> former_best;

 private:
  void settle_precision();
  /// Tries a user's model on two samples, so that what cannot work is refused at the start.
  void rehearse();
  std::string init_weights_checksum() const;
  void settle_best(const Checkpoint& checkpoint);

  const World& world_;
  const Communicator& ranks_;
  FileSystem& files_;
  RunRecord saved_;
  std::set<std::string> changed_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<RunState> state_;
};

}  // namespace stint
