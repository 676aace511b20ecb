#include "resample.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "stint/device/vectorised.hpp"

namespace stint {
namespace {

STINT_VECTORISED void add_weighted(const float* __restrict from, float weight,
                                   float* __restrict sum, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] += weight * from[i];
}

STINT_VECTORISED void add_weighted(const uint8_t* __restrict from, float weight,
                                   float* __restrict sum, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] += weight * static_cast<float>(from[i]);
}

/// An array seen as (outer, length, inner), whose middle axis is about to be mapped.
struct Pass {
  const AxisMap& map;
  Range reach;
  int64_t outer;
  int64_t inner;
};

/// For the last spatial axis, whose places hold one value or one pixel.
template <int kInner, typename T>
void map_narrow(const Pass& pass, const T* from, float* to) {
  std::vector<AxisMap::Taps> taps(pass.map.size());
  for (int64_t place = 0; place < pass.map.size(); ++place) taps[place] = pass.map[place];
  for (int64_t line = 0; line < pass.outer; ++line, from += pass.reach.size() * kInner) {
    for (const auto& [first, weights] : taps) {
      std::array<float, kInner> sum{};
      int64_t at = (first - pass.reach.begin) * kInner;
      for (const float weight : weights) {
        for (float& value : sum) value += weight * static_cast<float>(from[at++]);
      }
      for (const float value : sum) *to++ = value;
    }
  }
}

template <typename T>
void map_axis(const Pass& pass, const T* from, float* to) {
  if (pass.inner == 1) return map_narrow<1>(pass, from, to);
  if (pass.inner == 3) return map_narrow<3>(pass, from, to);
  for (int64_t line = 0; line < pass.outer; ++line, from += pass.reach.size() * pass.inner) {
    for (int64_t place = 0; place < pass.map.size(); ++place, to += pass.inner) {
      auto [source, weights] = pass.map[place];
      std::fill_n(to, pass.inner, 0.0F);
      for (const float weight : weights)
        add_weighted(from + ((source++ - pass.reach.begin) * pass.inner), weight, to, pass.inner);
    }
  }
}

template <typename T>
void copy_planes(const T* from, bool channels_last, const Field& to) {
  if (!channels_last) {
    std::copy_n(from, to.values().size(), to.values().begin());
    return;
  }
  const int64_t channels = to.channels();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const std::span<float> plane = to.plane(channel);
    for (size_t i = 0; i < plane.size(); ++i) plane[i] = from[(i * channels) + channel];
  }
}

template <typename T>
Field resample_as(const Shape& shape, Channels channels, const ReadPart& read,
                  const Geometry& geometry) {
  const size_t first_axis = channels == Channels::kFirst ? 1 : 0;
  Box box = Box::whole(shape);
  for (size_t i = 0; i < geometry.axes().size(); ++i) {
    const Range reach = geometry.axes()[i].reach();
    box.start[first_axis + i] = reach.begin;
    box.size[first_axis + i] = reach.size();
  }
  const size_t count = element_count(box.size);
  const auto stored = std::make_unique_for_overwrite<T[]>(count);
  read(box, std::as_writable_bytes(std::span(stored.get(), count)));

  std::unique_ptr<float[]> mapped;
  Shape size = box.size;
  for (size_t i = 0, axis = first_axis; i < geometry.axes().size(); ++i, ++axis) {
    const AxisMap& map = geometry.axes()[i];
    if (map.is_slice()) continue;
    const auto here = size.begin() + static_cast<int64_t>(axis);
    const Pass pass{map,
                    {box.start[axis], box.start[axis] + box.size[axis]},
                    element_count({size.begin(), here}),
                    element_count({here + 1, size.end()})};
    *here = map.size();
    auto next = std::make_unique_for_overwrite<float[]>(element_count(size));
    mapped ? map_axis(pass, mapped.get(), next.get()) : map_axis(pass, stored.get(), next.get());
    mapped = std::move(next);
  }

  const bool last = channels == Channels::kLast;
  Field field(channels == Channels::kNone ? 1 : shape[last ? shape.size() - 1 : 0],
              geometry.shape());
  mapped ? copy_planes(mapped.get(), last, field) : copy_planes(stored.get(), last, field);
  return field;
}

}  // namespace

Field resample(const TensorSpec& stored, Channels channels, const ReadPart& read,
               const Geometry& geometry) {
  return stored.dtype == DType::kUInt8
             ? resample_as<uint8_t>(stored.shape, channels, read, geometry)
             : resample_as<float>(stored.shape, channels, read, geometry);
}

Field resample(const Field& field, const Geometry& geometry) {
  Shape shape = field.spatial();
  shape.insert(shape.begin(), field.channels());
  return resample_as<float>(shape, Channels::kFirst, parts_of(shape, std::as_bytes(field.values())),
                            geometry);
}

}  // namespace stint
