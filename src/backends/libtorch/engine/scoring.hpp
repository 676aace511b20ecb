#pragma once

#include <ATen/core/Tensor.h>

#include "backends/libtorch/engine/own_loss.hpp"
#include "backends/libtorch/model/loss.hpp"

namespace stint {

/// Measures batches on the device.
class Scorer {
 public:
  explicit Scorer(Device& device);

  /// The losses are as `summed_loss` gives them, and the second may be undefined. The outputs are
  /// float32.
  void score(const at::Tensor& loss, const at::Tensor& log_loss, const LossInputs& batch,
             ScorePlace into);

  /// `batch` has no outputs unless a metric of Stint's needs them. It may have fewer labels than
  /// the `targets`.
  void score(const OwnMeans& own, const LossInputs& batch, const at::Tensor& targets,
             ScorePlace into);

 private:
  void count_and_fold(kernels::FoldScore fold, const LossInputs& batch, ScorePlace into);
  void count_labels(const at::Tensor& scores, const LossInputs& batch, int64_t ways,
                    ScorePlace into);

  Device& device_;
  Buffer<kernels::Counts> partial_;
};

/// How many yes-or-no questions a binary target answers: as many as its first axis has, unless it
/// is one picture.
int64_t binary_labels_in(const Shape& target);

}  // namespace stint
