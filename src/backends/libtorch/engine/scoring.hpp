#pragma once

#include <ATen/core/Tensor.h>

#include "backends/libtorch/engine/outputs.hpp"
#include "train/backend.hpp"

namespace stint {

/// Measures batches on the device.
class Scorer {
 public:
  Scorer(Device& device, Objective::Counts counts);

  /// `outputs` is float32.
  void score(const at::Tensor& mean_loss, const at::Tensor& outputs, const at::Tensor& targets,
             ScorePlace into);
  void take(const OwnLoss& own, int64_t samples, ScorePlace into);

 private:
  Device& device_;
  Objective::Counts counts_;
  Buffer<kernels::Counts> partial_;
};

}  // namespace stint
