#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "model_memory.hpp"
#include "stint/engine/engine.hpp"

namespace stint {

/// Runs backward passes, and puts each parameter's gradient into the flat vector as soon as it is
/// complete.
class GradientWriter {
 public:
  /// It hooks into the parameters, which must not be used for a backward pass after it.
  GradientWriter(Device& device, const ModelMemory& memory);

  /// Of `factor` times `loss`. The statistics' part of the vector must be written already. With no
  /// `output`, the gradients are dropped.
  void backward(const at::Tensor& loss, double factor, const LaneOutput* output);

 private:
  at::Tensor write(size_t parameter, const at::Tensor& gradient);

  Device& device_;
  const ModelMemory& memory_;
  const LaneOutput* output_ = nullptr;
  std::vector<bool> written_;
  /// All parameters from this one on are written.
  size_t first_ready_ = 0;
};

}  // namespace stint
