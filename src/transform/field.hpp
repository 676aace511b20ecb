#pragma once

#include <span>

#include "stint/base/scratch.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// A sample on its way through the transforms: one plane of floats per channel.
class Field {
 public:
  /// The values are left unset.
  Field(int64_t channels, Shape spatial)
      : channels_(channels),
        spatial_(std::move(spatial)),
        plane_size_(element_count(spatial_)),
        values_(channels_ * plane_size_) {}

  int64_t channels() const { return channels_; }
  const Shape& spatial() const { return spatial_; }
  std::span<float> values() const { return values_.span(); }
  std::span<float> plane(int64_t channel) const {
    return values().subspan(channel * plane_size_, plane_size_);
  }

 private:
  int64_t channels_;
  Shape spatial_;
  size_t plane_size_;
  Scratch<float> values_;
};

}  // namespace stint
