#pragma once

#include <memory>
#include <span>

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
        values_(std::make_unique_for_overwrite<float[]>(channels_ * plane_size_)) {}

  int64_t channels() const { return channels_; }
  const Shape& spatial() const { return spatial_; }
  std::span<float> values() const { return {values_.get(), channels_ * plane_size_}; }
  std::span<float> plane(int64_t channel) const {
    return values().subspan(channel * plane_size_, plane_size_);
  }

 private:
  int64_t channels_;
  Shape spatial_;
  size_t plane_size_;
  std::unique_ptr<float[]> values_;
};

}  // namespace stint
