#pragma once

#include <optional>

#include "backends/libtorch/engine/own_loss.hpp"
#include "backends/libtorch/engine/probes.hpp"
#include "backends/libtorch/engine/scoring.hpp"

namespace stint {

/// Takes a model's outputs to the run's loss, and writes the lane's score.
class LossStage {
 public:
  LossStage(const TrainConfig& config, const BackendRequest& request, c10::Device place);

  /// Decides how the outputs are read, and adds its guesses to `trial`. Throws InputError where two
  /// ways fit.
  void examine(const RunModel& run, const BatchTensors& batch, const Network& network,
               Trial& trial);

  /// See `Backend::forward`.
  at::Tensor loss_of(const Outputs& outputs, const at::Tensor& targets, const LaneContext& lane);

  /// The output that the loss and the metrics are computed from, or else the model's own loss.
  at::Tensor scored_output(const Outputs& outputs) const;

  /// Null unless the loss is the model's.
  const OwnLoss* own() const { return own_ ? &*own_ : nullptr; }
  int64_t counted_classes() const { return counted_classes_; }

 private:
  at::Tensor fitted(const Outputs& outputs, const at::Tensor& targets) const;
  void choose_class_axis(const RunModel& run, const BatchTensors& batch, const Network& network,
                         Trial& trial);

  const TrainConfig& config_;
  Schema data_;
  std::optional<OwnLoss> own_;
  /// Whether the loss or a metric compares the outputs with the targets.
  bool reads_outputs_;
  bool reports_perplexity_;
  /// The least that the outputs must have, or 0 for real targets.
  int64_t classes_;
  int64_t counted_classes_;
  std::string class_axis_;
  at::Tensor class_weights_;
  Scorer scorer_;
};

}  // namespace stint
