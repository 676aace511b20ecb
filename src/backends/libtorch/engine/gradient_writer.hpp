#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "train/backend.hpp"

namespace stint {

/// Runs backward passes, and puts each parameter's gradient into the flat vector as soon as it is
/// complete.
class GradientWriter {
 public:
  /// It hooks into the parameters, which must not be used for a backward pass after it.
  GradientWriter(Device& device, std::vector<at::Tensor> trained, const FlatLayout& layout,
                 std::span<float> weights);

  /// See `Backend::backward`.
  void backward(const at::Tensor& loss, double factor, const GradientOutput* output);

 private:
  at::Tensor write(size_t parameter, const at::Tensor& gradient);

  Device& device_;
  std::vector<at::Tensor> trained_;
  const FlatLayout& layout_;
  std::span<float> weights_;
  const GradientOutput* output_ = nullptr;
  std::vector<bool> written_;
  /// All parameters from this one on are written.
  size_t first_ready_ = 0;
};

}  // namespace stint
