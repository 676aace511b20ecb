#pragma once

#include <ATen/core/Tensor.h>

#include "stint/data/device_loader.hpp"
#include "stint/model/model_config.hpp"

namespace stint {

struct BatchTensors {
  at::Tensor inputs;
  at::Tensor targets;
};

/// See `Engine::check`.
void check_batch(const Batch& batch, const SourceInfo& data, int64_t token_count,
                 const LossConfig& loss);

/// A batch as the model and the loss take it. The tensors may share its memory.
BatchTensors tensors_of(Device& device, const DeviceBatch& batch, const SourceInfo& data,
                        int64_t token_count, const LossConfig& loss);

}  // namespace stint
