#pragma once

#include <ATen/core/Tensor.h>

#include "stint/data/loader.hpp"
#include "stint/model/model_config.hpp"

namespace stint {

struct BatchTensors {
  at::Tensor inputs;
  at::Tensor targets;
};

/// A batch as the model and the loss take it. The tensors may share its memory. Throws InputError,
/// naming the row, for a token or a target that they cannot take.
BatchTensors tensors_of(const Batch& batch, const SourceInfo& data, int64_t token_count,
                        const LossConfig& loss);

}  // namespace stint
