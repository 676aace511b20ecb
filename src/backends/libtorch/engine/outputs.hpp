#pragma once

#include "stint/model/model.hpp"
#include "train/backend.hpp"

/// Finds what the loss and the metrics need among a model's outputs. Each throws InputError if it
/// is not there.
namespace stint {

/// The output named "logits" or "out", or else the first.
at::Tensor main_output(const Outputs& outputs);

/// The same in float32, with any scores of classes on the second axis, or else in the targets'
/// shape.
at::Tensor fitted_output(const Outputs& outputs, const at::Tensor& targets, int64_t classes);

/// See `Backend::predict`.
std::vector<Prediction> predictions_of(Outputs outputs, int64_t samples);

struct OwnLoss {
  at::Tensor loss;
  /// The other outputs that are named and have no axis.
  Outputs metrics;
};

/// The loss is the output named "loss", or else the first.
OwnLoss own_loss(const Outputs& outputs);

}  // namespace stint
