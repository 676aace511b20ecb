#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "stint/comm/lane_sum.hpp"
#include "stint/data/loader.hpp"
#include "stint/train/control.hpp"
#include "stint/train/run_state.hpp"

namespace stint {

struct StepResult {
  Control control;
  Tally tally = {};
  double lr = 0;
  double loss_scale = 1;
  /// If not, no weight or buffer has changed.
  bool finite = false;
  /// Not finite, but a smaller loss scale may cure that.
  bool overflowed = false;
  /// Before clipping, if there is any.
  std::optional<double> gradient_norm = std::nullopt;
};

/// Moves a RunState on by one optimizer step, or by one round of validation. Both are collective,
/// and both merge what `observe` returns on each rank into the control that they return.
class Stepper {
 public:
  using Observe = std::function<Control()>;

  /// `state` must be restored already. It, `data` and `transport` must outlive this.
  Stepper(Communicator ranks, Transport& transport, const TrainConfig& config, const RunData& data,
          RunState& state);

  StepResult train(const Observe& observe);
  Control validate(const Observe& observe);
  /// Forgets a validation pass, whether it is whole or not.
  void reset_validation();

 private:
  /// Sums this rank's lanes, and returns what they threw.
  std::exception_ptr run_lanes(RoundMessage& message);
  /// Merges the message. A rank whose lane failed has joined the collectives so far; now all throw.
  void settle(RoundMessage& message, const std::exception_ptr& failure, bool validating);
  const Batch& next_batch(Loader& loader);

  Communicator ranks_;
  Transport& transport_;
  const RunData& data_;
  RunState& state_;
  int64_t seed_;
  int workers_;
  bool sync_bn_;
  bool warned_of_norms_ = false;
  int64_t max_bad_images_;
  /// By this rank, in the round that is under way.
  std::vector<Skip> skipped_;
  LaneSum lane_sum_;
  Loader train_loader_;
  std::optional<Loader> val_loader_;
};

}  // namespace stint
