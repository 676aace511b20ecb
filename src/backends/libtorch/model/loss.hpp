#pragma once

#include <ATen/core/Tensor.h>

#include "objective/objective.hpp"

namespace stint {

/// The targets as the loss and the metrics take them.
at::Tensor transform_targets(const LossConfig& config, const at::Tensor& targets);

/// Views logits as one row for each label, if they have many classes adjacent in memory, as a
/// language model's do. Else undefined. This avoids libtorch's transpose and slow softmax.
at::Tensor as_label_rows(const at::Tensor& outputs);

/// The mean loss of a batch. Scores of classes are on the second axis.
at::Tensor mean_loss(const LossConfig& config, const at::Tensor& outputs,
                     const at::Tensor& targets);

}  // namespace stint
