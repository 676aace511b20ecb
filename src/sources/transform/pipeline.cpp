#include "sources/transform/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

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

bool has_any(const TransformList& transforms, std::initializer_list<Transform::Kind> kinds) {
  return std::ranges::find_first_of(transforms, kinds, {}, &Transform::kind) != transforms.end();
}

/// Whether it is a picture of the input's proportions and another size, as in super-resolution.
bool is_on_other_grid(const Shape& shape, const Shape& spatial) {
  constexpr int64_t kLeastSide = 4;
  for (const Channels channels : {Channels::kNone, Channels::kFirst, Channels::kLast}) {
    const Shape own = shape.size() > 1 ? spatial_shape(shape, channels) : Shape();
    bool fits = spatial.size() > 1 && own.size() == spatial.size();
    for (size_t i = 0; fits && i < own.size(); ++i)
      fits = own[i] >= kLeastSide && own[i] * spatial[0] == own[0] * spatial[i];
    if (fits) return true;
  }
  return false;
}

template <typename T>
void store_integers(const Raster& raster, std::span<std::byte> into) {
  T* next = reinterpret_cast<T*>(into.data());
  for (const float value : raster.values()) {
    if (std::abs(value) >= 0x1p24F)
      throw InputError(
          "it has an integer of 2^24 or more, which a crop, flip or resize would round");
    *next++ = static_cast<T>(std::lrint(value));
  }
}

}  // namespace

std::optional<double> scale_of(const TransformList& transforms) {
  std::optional<double> scale;
  for (const Transform& transform : transforms) {
    if (transform.kind == Transform::Kind::kScale)
      scale = scale.value_or(1) * transform.arguments[0][0];
  }
  return scale;
}

Pipeline::Pipeline(TransformList transforms, Channels channels, Schema stored)
    : transforms_(std::move(transforms)),
      channels_(channels),
      schema_(std::move(stored)),
      divisor_(scale_of(transforms_) ? 1 : schema_.fields.front().divisor),
      followers_(schema_.fields.size()) {
  const Shape shape = schema_.input().shape;
  if (channels != Channels::kNone && shape.empty())
    throw InputError("a sample is one number, so it has no axis for --channels");
  const Shape spatial = spatial_shape(shape, channels);
  Geometry geometry(spatial);
  int64_t count = channel_count(shape, channels);
  for (const Transform& transform : transforms_) {
    const Shape before = geometry.shape();
    if (transform.is_geometric()) {
      geometry.add(transform, Draws(0));
    } else {
      count = channels_after(transform, count);
    }
    if (transform.kind == Transform::Kind::kRandomCrop)
      pads_targets_ |= transform.arguments[0][0] > 0;
    if (transform.kind == Transform::Kind::kCenterCrop)
      pads_targets_ |= !std::ranges::equal(before, geometry.shape(), std::greater_equal());
  }
  for (size_t field = 1; field < followers_.size(); ++field)
    plan_follower(field, spatial, geometry);
  Field& first = schema_.fields.front();
  first = {first.name, {DType::kFloat32, result_shape(channels, count, geometry.shape())}};
  pads_targets_ &= followers_.back().has_value();
  // Another picture may be smaller than the first.
  schema_.may_lack_targets |=
      pads_targets_ || (followers_.back() && schema_.has_images &&
                        has_any(transforms_, {Transform::Kind::kCenterCrop}));
}

void Pipeline::plan_follower(size_t field, const Shape& spatial, const Geometry& geometry) {
  using enum Transform::Kind;
  Field& own = schema_.fields[field];
  if (field + 1 < followers_.size() && std::ranges::none_of(transforms_, &Transform::is_geometric))
    return;
  if (const auto axis = followers_[field] = dense_channels(own.spec.shape, spatial, channels_)) {
    own.spec.shape = result_shape(*axis, channel_count(own.spec.shape, *axis), geometry.shape());
  } else if (is_on_other_grid(own.spec.shape, spatial) &&
             has_any(transforms_, {kCenterCrop, kRandomCrop, kRandomResizedCrop, kFlip})) {
    throw InputError(fmt::format(
        "'{}' of {} covers the input's grid of {} at another size, so it cannot be cropped or "
        "flipped with it. Store both at one size, or leave crops and flips out",
        own.name, shape_text(own.spec.shape), shape_text(spatial)));
  }
}

std::vector<kernels::ChannelNorm> Pipeline::last_norms() const {
  const auto norm = std::ranges::find(transforms_, Transform::Kind::kNormalize, &Transform::kind);
  if (divisor_ != 255 || transforms_.end() - norm > 1) return {};
  std::vector<kernels::ChannelNorm> norms(
      channels_ == Channels::kNone ? 1 : schema_.input().shape[0], {0, 1});
  for (size_t i = 0; i < norms.size() && norm != transforms_.end(); ++i)
    norms[i] = channel_norm(*norm, static_cast<int64_t>(i));
  return norms;
}

void Pipeline::give_bytes() {
  schema_.device_norms = last_norms();
  std::erase_if(transforms_,
                [](const Transform& t) { return t.kind == Transform::Kind::kNormalize; });
  schema_.input().dtype = DType::kUInt8;
}

void Pipeline::run(const StoredSample& sample, uint64_t key, FieldBuffers into) const {
  const StoredField& first = sample.front();
  const Shape spatial = spatial_shape(first.spec.shape, channels_);
  size_t next = 0;
  std::vector<Geometry> geometries;
  geometries.push_back(draw_geometry(transforms_, next, spatial, key));
  Raster raster = resample(first.spec, channels_, first.read, geometries.back());
  if (divisor_ != 1) divide(raster, first.white > 0 ? first.white : divisor_);
  while (next < transforms_.size()) {
    if (transforms_[next].is_geometric()) {
      geometries.push_back(draw_geometry(transforms_, next, raster.spatial(), key));
      raster = resample(raster, geometries.back());
    } else {
      recolour(raster, transforms_[next], Draws(random_at(key, next)));
      ++next;
    }
  }
  for (size_t field = 1; field < sample.size(); ++field) {
    const Shape& shape = sample[field].spec.shape;
    const std::optional<Channels>& axis = followers_[field];
    if (axis ? spatial_shape(shape, *axis) != spatial : shape != schema_.fields[field].spec.shape) {
      throw InputError(fmt::format("its size is {}, but its {}'s is {}", shape_text(spatial),
                                   field + 1 == sample.size() ? "target" : "other input",
                                   shape_text(shape)));
    }
  }
  store_first(raster, first, into.front());
  for (size_t field = 1; field < sample.size(); ++field)
    follow(field, sample[field], geometries, into[field]);
}

void Pipeline::store_first(const Raster& raster, const StoredField& stored,
                           std::span<std::byte> into) const {
  const Shape shape = result_shape(channels_, raster.channels(), raster.spatial());
  if (shape != schema_.input().shape) {
    throw InputError(
        fmt::format("it comes out as {}, and the first sample as {}. Give all one size, as "
                    "--transforms resize:256,center-crop:224x224 does",
                    shape_text(shape), shape_text(schema_.input().shape)));
  }
  if (schema_.input().dtype != DType::kUInt8) {
    std::ranges::copy(std::as_bytes(raster.values()), into.begin());
    return;
  }
  // A byte holds a deeper picture well enough only if that uses its range.
  if (stored.spec.dtype != DType::kUInt8) {
    if (const auto [least, most] = std::ranges::minmax(raster.values());
        least < 0 || most > 1.001F || most < 1.0F / 16)
      throw InputError(
          "it has more than 8 bits, which the first image has not, and would lose them as "
          "bytes. Save all images at one depth");
  }
  round_to_bytes(raster, reinterpret_cast<uint8_t*>(into.data()));
}

void Pipeline::follow(size_t field, const StoredField& stored,
                      const std::vector<Geometry>& geometries, std::span<std::byte> into) const {
  const std::optional<Channels>& axis = followers_[field];
  if (!axis) return stored.read(Box::whole(stored.spec.shape), into);
  const bool is_target = field + 1 == followers_.size();
  const DType dtype = stored.spec.dtype;
  // Bytes that are a target with one channel may be labels.
  const bool blends =
      dtype == DType::kFloat32 ||
      (dtype == DType::kUInt8 && (is_target ? channel_count(stored.spec.shape, *axis) > 1
                                            : schema_.fields[field].divisor != 1));
  const float missing = dtype == DType::kFloat32 ? NAN : static_cast<float>(schema_.ignored_label);
  const auto move = [&](const Geometry& drawn, const Raster* before) {
    const Geometry geometry = blends ? drawn : drawn.nearest();
    Raster moved = before != nullptr ? resample(*before, geometry)
                                     : resample(stored.spec, *axis, stored.read, geometry);
    if (is_target && fill_padding(moved, geometry, missing) && dtype == DType::kUInt8)
      throw InputError("its target would be padded, which bytes cannot show: pad in `stint train`");
    return moved;
  };
  Raster raster = move(geometries.front(), nullptr);
  for (const Geometry& geometry : std::span(geometries).subspan(1))
    raster = move(geometry, &raster);
  if (dtype == DType::kFloat32) {
    std::ranges::copy(std::as_bytes(raster.values()), into.begin());
  } else if (dtype == DType::kUInt8) {
    store_integers<uint8_t>(raster, into);
  } else {
    dtype == DType::kInt32 ? store_integers<int32_t>(raster, into)
                           : store_integers<int64_t>(raster, into);
  }
}

}  // namespace stint
