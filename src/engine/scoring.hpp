#pragma once

#include <ATen/core/Tensor.h>

#include "stint/metrics/meter.hpp"
#include "stint/model/model_config.hpp"

namespace stint {

/// One batch's loss, and every metric that goes with that kind of loss. `outputs` is float32.
Tally score_batch(const LossConfig& config, double mean_loss, const at::Tensor& outputs,
                  const at::Tensor& targets);

}  // namespace stint
