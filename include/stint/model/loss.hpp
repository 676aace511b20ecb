#pragma once

#include <ATen/core/Tensor.h>

#include "stint/model/model_config.hpp"

namespace stint {

/// The targets as the loss and the metrics take them.
at::Tensor transform_targets(const LossConfig& config, const at::Tensor& targets);

/// Scores of many classes that lie side by side, as a language model's do, as one row for each
/// label. Undefined for others. As they are, libtorch would transpose them for its slow softmax.
at::Tensor as_label_rows(const at::Tensor& outputs);

/// The mean loss of a batch. Scores of classes are on the second axis.
at::Tensor mean_loss(const LossConfig& config, const at::Tensor& outputs,
                     const at::Tensor& targets);

}  // namespace stint
