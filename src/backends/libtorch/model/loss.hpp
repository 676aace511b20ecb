#pragma once

#include <ATen/core/Tensor.h>

#include "objective/objective.hpp"

namespace stint {

/// The targets as the loss and the metrics take them.
at::Tensor transform_targets(const LossConfig& config, const at::Tensor& targets);

/// Undoes that.
at::Tensor untransform_targets(const LossConfig& config, const at::Tensor& values);

/// Views logits as one row for each label, if they have many classes adjacent in memory, as a
/// language model's do. Else undefined. This avoids libtorch's transpose and slow softmax.
at::Tensor as_label_rows(const at::Tensor& outputs);

/// One batch, as a loss takes it.
struct LossInputs {
  /// Scores of classes are on the second axis.
  at::Tensor outputs;
  at::Tensor targets;
  int64_t ignored_label;
  /// Undefined if there are none.
  at::Tensor class_weights = {};
  /// If so, a real target of NaN is missing.
  bool may_lack_targets = false;
};

/// The sum of the loss over the targets that count, divided by the number of all targets.
at::Tensor summed_loss(const LossConfig& config, const LossInputs& batch);

}  // namespace stint
