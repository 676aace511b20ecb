#pragma once

#include <span>

#include "base/scratch.hpp"
#include "device/vector_kernels.hpp"
#include "sources/transform/draws.hpp"
#include "sources/transform/transform_list.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// A sample on its way through the transforms: one plane of floats per channel.
class Raster {
 public:
  /// The values are left unset.
  Raster(int64_t channels, Shape spatial)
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

/// How many channels a transform that moves no values leaves. Throws InputError if it does not fit.
int64_t channels_after(const Transform& transform, int64_t channels);

/// Applies such a transform.
void recolour(Raster& raster, const Transform& transform, Draws draws);

void divide(const Raster& raster, float divisor);
/// Takes the range from 0 to 1 to bytes.
void round_to_bytes(const Raster& raster, uint8_t* bytes);

kernels::ChannelNorm channel_norm(const Transform& normalize, int64_t channel);

}  // namespace stint
