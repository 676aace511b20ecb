#pragma once

#include <ATen/core/Tensor.h>

#include "outputs.hpp"
#include "stint/engine/engine.hpp"

namespace stint {

/// Measures batches on the device.
class Scorer {
 public:
  Scorer(Device& device, LossConfig loss);

  /// `outputs` is float32.
  void score(const at::Tensor& mean_loss, const at::Tensor& outputs, const at::Tensor& targets,
             ScorePlace into);
  void take(const OwnLoss& own, int64_t samples, ScorePlace into);
  /// The loss, and every metric that goes with that kind of loss.
  Tally tally_of(const passes::Score& score) const;

 private:
  Device& device_;
  LossConfig loss_;
  Buffer<passes::Counts> partial_;
};

}  // namespace stint
