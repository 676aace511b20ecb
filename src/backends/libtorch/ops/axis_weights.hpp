#pragma once

#include <ATen/core/Tensor.h>

#include <variant>

/// Resizing and average pooling are linear, and treat one axis after another. These describe one
/// axis, as PyTorch's forward pass weighs it.
namespace stint::ops {

struct Resize {
  bool cubic;
  bool antialias;
  bool align_corners;
  /// Outputs per input, or 0 if only the sizes were given.
  double factor;

  auto operator<=>(const Resize&) const = default;
};

struct AdaptiveAverage {
  auto operator<=>(const AdaptiveAverage&) const = default;
};

struct WindowAverage {
  int64_t length;
  int64_t stride;
  int64_t padding;
  bool counts_padding;
  /// If not 0, it takes the place of the count.
  int64_t divisor;

  auto operator<=>(const WindowAverage&) const = default;
};

using AxisWeights = std::variant<Resize, AdaptiveAverage, WindowAverage>;

/// The gradient with `inputs` places along `axis`. Each gathers from the outputs that it fed, so no
/// two threads add to one place.
at::Tensor input_gradient(const at::Tensor& gradient, int64_t axis, int64_t inputs,
                          const AxisWeights& weights);

}  // namespace stint::ops
