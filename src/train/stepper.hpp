#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "comm/lane_sum.hpp"
#include "data/device_loader.hpp"
#include "train/audit.hpp"
#include "train/control.hpp"
#include "train/round_report.hpp"
#include "train/run_state.hpp"

namespace stint {

struct StepResult {
  Control control;
  Tally tally = {};
  /// 0 unless the run is a language model's.
  int64_t tokens = 0;
  double lr = 0;
  double loss_scale = 1;
  /// If not, or if the loss's count is 0, no weight or buffer has changed.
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
          RunState& state, LaunchHistory earlier);

  /// Collective. Call it before the first step.
  void connect();
  /// `follows_save` says that a later launch may go on from here, and will audit this step.
  StepResult train(const Observe& observe, bool follows_save);

  /// Not collective. Runs the coming step's first lane for the audit alone. Nothing may follow it
  /// but the end of the launch.
  void leave_lane_for_audit();
  Control validate(const Observe& observe);
  /// Forgets a validation pass, whether it is whole or not.
  void reset_validation();

 private:
  /// Returns whether the lane had any sample.
  bool run_lane(const Sampler& sampler, int64_t lane, const GradientOutput& output);

  /// Sums this rank's lanes, and returns what they threw.
  std::exception_ptr run_lanes(std::vector<bool>& used, bool audits);
  /// Gives the device the rest of a step. It decides itself whether the step is skipped.
  void update(std::span<float> gradient, double& lr, std::vector<bool>& used);
  /// Says so if this step is the first that a release would have weighed otherwise.
  void note_upgrade(const RoundReport::Findings& findings, const Tally& tally);

  /// Throws if a batch norm of a full lane had no variance.
  void check_norms(const kernels::Score& score) const;
  /// Moves the state on by a step that the device has made or skipped.
  void record(const RoundReport::Findings& findings, const std::vector<bool>& used,
              StepResult& result);
  /// What the loss's count is expected to be in the coming step.
  double planned_count(const Sampler& sampler) const;
  /// Merges the message. A rank whose lane failed has joined the collectives so far; now all throw.
  void merge_message(RoundMessage& message, const std::exception_ptr& failure, bool validating);
  DeviceBatch next_batch(DeviceLoader& loader);
  static void prefetch(DeviceLoader& loader);

  Communicator ranks_;
  Transport& transport_;
  Device& device_;
  const TrainConfig& config_;
  RunState& state_;
  int64_t first_step_;
  /// The tokens of a sample, if the data is windows of them.
  int64_t window_;
  /// Whether the run began under a release that weighed lanes by their samples, and the log has not
  /// said so yet.
  bool is_upgraded_;
  /// By this rank, in the round that is under way.
  std::vector<Skip> skipped_;
  /// Whether a lane is inside the model, which matters if it throws.
  bool in_model_ = false;
  Hooks* hooks_;
  Audit audit_;
  LaneSum lane_sum_;
  RoundReport report_;
  DeviceLoader train_loader_;
  DeviceLoader val_loader_;
};

}  // namespace stint
