#include "sources/transform/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "sources/transform/raster.hpp"
#include "sources/transform/resample.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

int64_t channel_count(const Shape& shape, Channels channels) {
  if (channels == Channels::kNone) return 1;
  return channels == Channels::kFirst ? shape.front() : shape.back();
}

Shape result_shape(Channels stored, int64_t channels, Shape spatial) {
  if (stored != Channels::kNone) spatial.insert(spatial.begin(), channels);
  return spatial;
}

/// Draws the run of geometric transforms that starts at `next`, and moves `next` past it.
Geometry draw_geometry(const TransformList& transforms, size_t& next, const Shape& spatial,
                       uint64_t key) {
  Geometry geometry(spatial);
  for (; next < transforms.size() && transforms[next].is_geometric(); ++next)
    geometry.add(transforms[next], Draws(random_at(key, next)));
  return geometry;
}

}  // namespace

bool divides_by_255(DType stored, const TransformList& transforms) {
  return stored == DType::kUInt8 &&
         std::ranges::count(transforms, Transform::Kind::kScale, &Transform::kind) == 0;
}

Pipeline::Pipeline(TransformList transforms, Channels channels, TensorSpec input, TensorSpec target)
    : transforms_(std::move(transforms)),
      channels_(channels),
      stored_input_(std::move(input)),
      stored_target_(std::move(target)),
      divides_by_255_(divides_by_255(stored_input_.dtype, transforms_)),
      target_(stored_target_) {
  if (channels != Channels::kNone && stored_input_.shape.empty())
    throw InputError("a sample is one number, so it has no axis for --channels");
  const Shape spatial = spatial_shape(stored_input_.shape, channels);
  Geometry geometry(spatial);
  int64_t count = channel_count(stored_input_.shape, channels);
  for (const Transform& transform : transforms_) {
    if (transform.is_geometric()) {
      geometry.add(transform, Draws(0));
    } else {
      count = channels_after(transform, count);
    }
  }
  input_ = {DType::kFloat32, result_shape(channels, count, geometry.shape())};
  if (target_.dtype != DType::kUInt8)
    target_channels_ = dense_channels(target_.shape, spatial, channels);
  if (target_channels_) {
    target_.shape = result_shape(*target_channels_, channel_count(target_.shape, *target_channels_),
                                 geometry.shape());
  }
}

std::vector<kernels::ChannelNorm> Pipeline::last_norms() const {
  const auto norm = std::ranges::find(transforms_, Transform::Kind::kNormalize, &Transform::kind);
  if (!divides_by_255_ || transforms_.end() - norm > 1) return {};
  std::vector<kernels::ChannelNorm> norms(channels_ == Channels::kNone ? 1 : input_.shape[0],
                                          {0, 1});
  for (size_t i = 0; i < norms.size() && norm != transforms_.end(); ++i)
    norms[i] = channel_norm(*norm, static_cast<int64_t>(i));
  return norms;
}

void Pipeline::give_bytes() {
  std::erase_if(transforms_,
                [](const Transform& t) { return t.kind == Transform::Kind::kNormalize; });
  input_.dtype = DType::kUInt8;
}

void Pipeline::run(const StoredSample& sample, uint64_t key, std::span<std::byte> input,
                   std::span<std::byte> target) const {
  const Shape spatial = spatial_shape(sample.input_shape, channels_);
  size_t next = 0;
  const Geometry first = draw_geometry(transforms_, next, spatial, key);
  Raster raster =
      resample({stored_input_.dtype, sample.input_shape}, channels_, sample.input, first);
  if (divides_by_255_) divide_by_255(raster);
  const bool labels = target_.dtype == DType::kInt64;
  std::optional<Raster> dense;
  if (!target_channels_) {
    sample.target(Box::whole(stored_target_.shape), target);
  } else if (sample.input_shape == stored_input_.shape) {
    dense = resample(stored_target_, *target_channels_, sample.target,
                     labels ? first.nearest() : first);
  } else {
    throw InputError(fmt::format("its size is {}, but its target's is {}", shape_text(spatial),
                                 shape_text(stored_target_.shape)));
  }

  while (next < transforms_.size()) {
    if (transforms_[next].is_geometric()) {
      const Geometry geometry = draw_geometry(transforms_, next, raster.spatial(), key);
      raster = resample(raster, geometry);
      if (dense) dense = resample(*dense, labels ? geometry.nearest() : geometry);
    } else {
      recolour(raster, transforms_[next], Draws(random_at(key, next)));
      ++next;
    }
  }

  const Shape shape = result_shape(channels_, raster.channels(), raster.spatial());
  if (shape != input_.shape) {
    throw InputError(
        fmt::format("it comes out as {}, and the first sample as {}. Give all one size, as "
                    "--transforms resize:256,center-crop:224x224 does",
                    shape_text(shape), shape_text(input_.shape)));
  }
  if (input_.dtype == DType::kUInt8) {
    round_to_bytes(raster, reinterpret_cast<uint8_t*>(input.data()));
  } else {
    std::ranges::copy(std::as_bytes(raster.values()), input.begin());
  }
  if (dense && labels) {
    std::ranges::copy(dense->values(), reinterpret_cast<int64_t*>(target.data()));
  } else if (dense) {
    std::ranges::copy(std::as_bytes(dense->values()), target.begin());
  }
}

}  // namespace stint
