#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "comm/lane_sum.hpp"
#include "data/device_loader.hpp"
#include "train/control.hpp"
#include "train/round_report.hpp"
#include "train/run_state.hpp"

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
/// and both merge what `observe` returns on each rank into the control that they return. A GPU is
/// given the whole step before the host waits, once, for its report.
class Stepper {
 public:
  using Observe = std::function<Control()>;

  /// `state` must be restored already. All but `ranks` must outlive this.
  Stepper(Communicator ranks, Transport& transport, const TrainConfig& config, const RunData& data,
          RunState& state);

  /// Collective. Call it before the first step.
  void connect();
  StepResult train(const Observe& observe);
  Control validate(const Observe& observe);
  /// Forgets a validation pass, whether it is whole or not.
  void reset_validation();

 private:
  /// Sums this rank's lanes, and returns what they threw.
  std::exception_ptr run_lanes(std::vector<bool>& used);
  /// Gives the device the rest of a step. It decides itself whether the step is skipped.
  void update(std::span<float> gradient, double lr, const std::vector<bool>& used);
  void warn_of_norms(const kernels::Score& score);
  /// Merges the message. A rank whose lane failed has joined the collectives so far; now all throw.
  void merge_message(RoundMessage& message, const std::exception_ptr& failure, bool validating);
  DeviceBatch next_batch(DeviceLoader& loader);
  static void prefetch(DeviceLoader& loader);

  Communicator ranks_;
  Transport& transport_;
  Device& device_;
  const TrainConfig& config_;
  RunState& state_;
  bool warned_of_norms_ = false;
  /// By this rank, in the round that is under way.
  std::vector<Skip> skipped_;
  LaneSum lane_sum_;
  RoundReport report_;
  DeviceLoader train_loader_;
  DeviceLoader val_loader_;
};

}  // namespace stint
