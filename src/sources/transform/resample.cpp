#include "sources/transform/resample.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "device/vectorised.hpp"

namespace stint {
namespace {

template <typename T>
void add_weighted(const T* from, float weight, float* sum, int64_t count) {
  vectorised([=] {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) sum[i] += weight * static_cast<float>(from[i]);
  });
}

/// An array seen as (outer, length, inner), whose middle axis is about to be mapped.
struct AxisPass {
  const AxisMap& map;
  Range reach;
  int64_t outer;
  int64_t inner;
};

using Float4 = float __attribute__((vector_size(16)));

/// For the last spatial axis, whose places hold one value or one pixel. `Sum` may be wider than a
/// place: the next place overwrites the excess, and the last spills into the scratch's slack.
template <typename Sum, typename T>
void map_narrow(const AxisPass& pass, const T* from, float* to) {
  const int64_t inner = pass.inner;
  std::vector<AxisMap::Taps> taps(pass.map.size());
  for (int64_t place = 0; place < pass.map.size(); ++place) taps[place] = pass.map[place];
  for (int64_t line = 0; line < pass.outer; ++line, from += pass.reach.size() * inner) {
    for (const auto& [first, weights] : taps) {
      Sum sum{};
      int64_t at = (first - pass.reach.begin) * inner;
      for (const float weight : weights) {
        std::array<float, std::is_same_v<Sum, float> ? 1 : 4> values{};
        for (size_t i = 0; i < values.size(); ++i) values[i] = from[at + i];
        sum += weight * std::bit_cast<Sum>(values);
        at += inner;
      }
      std::memcpy(to, &sum, sizeof sum);
      to += inner;
    }
  }
}

template <typename T>
void map_axis(const AxisPass& pass, const T* from, float* to) {
  if (pass.inner == 1) return map_narrow<float>(pass, from, to);
  if (pass.inner <= 4) return map_narrow<Float4>(pass, from, to);
  for (int64_t line = 0; line < pass.outer; ++line, from += pass.reach.size() * pass.inner) {
    for (int64_t place = 0; place < pass.map.size(); ++place, to += pass.inner) {
      auto [source, weights] = pass.map[place];
      std::fill_n(to, pass.inner, 0.0F);
      for (const float weight : weights)
        add_weighted(from + ((source++ - pass.reach.begin) * pass.inner), weight, to, pass.inner);
    }
  }
}

void split_pixels(const float* from, float* r, float* g, float* b, size_t count) {
  vectorised([=] {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      r[i] = from[3 * i];
      g[i] = from[(3 * i) + 1];
      b[i] = from[(3 * i) + 2];
    }
  });
}

template <typename T>
void copy_planes(const T* from, bool channels_last, const Raster& to) {
  if (!channels_last) {
    std::copy_n(from, to.values().size(), to.values().begin());
    return;
  }
  const int64_t channels = to.channels();
  if constexpr (std::is_same_v<T, float>) {
    if (channels == 3) {
      return split_pixels(from, to.plane(0).data(), to.plane(1).data(), to.plane(2).data(),
                          to.plane(0).size());
    }
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const std::span<float> plane = to.plane(channel);
    for (size_t i = 0; i < plane.size(); ++i) plane[i] = from[(i * channels) + channel];
  }
}

template <typename T>
Raster resample_as(const Shape& shape, Channels channels, const ReadPart& read,
                   const Geometry& geometry) {
  const size_t first_axis = channels == Channels::kFirst ? 1 : 0;
  Box box = Box::whole(shape);
  for (size_t i = 0; i < geometry.axes().size(); ++i) {
    const Range reach = geometry.axes()[i].reach();
    box.start[first_axis + i] = reach.begin;
    box.size[first_axis + i] = reach.size();
  }
  const Scratch<T> stored(element_count(box.size));
  read(box, std::as_writable_bytes(stored.span()));

  std::optional<Scratch<float>> mapped;
  Shape size = box.size;
  for (size_t i = 0, axis = first_axis; i < geometry.axes().size(); ++i, ++axis) {
    const AxisMap& map = geometry.axes()[i];
    if (map.is_slice()) continue;
    const auto here = size.begin() + static_cast<int64_t>(axis);
    const AxisPass pass{map,
                        {box.start[axis], box.start[axis] + box.size[axis]},
                        element_count({size.begin(), here}),
                        element_count({here + 1, size.end()})};
    *here = map.size();
    Scratch<float> next(element_count(size));
    mapped ? map_axis(pass, mapped->data(), next.data())
           : map_axis(pass, stored.data(), next.data());
    mapped = std::move(next);
  }

  const bool last = channels == Channels::kLast;
  Raster raster(channels == Channels::kNone ? 1 : shape[last ? shape.size() - 1 : 0],
                geometry.shape());
  mapped ? copy_planes(mapped->data(), last, raster) : copy_planes(stored.data(), last, raster);
  return raster;
}

}  // namespace

Raster resample(const TensorSpec& stored, Channels channels, const ReadPart& read,
                const Geometry& geometry) {
  // Transforms compute in floats, which hold every label exactly.
  const auto from_integers = [&]<typename T>(T /*type*/) {
    const auto read_floats = [&](const Box& box, std::span<std::byte> into) {
      const Scratch<T> values(into.size() / sizeof(float));
      read(box, std::as_writable_bytes(values.span()));
      std::ranges::copy(values.span(), reinterpret_cast<float*>(into.data()));
    };
    return resample_as<float>(stored.shape, channels, read_floats, geometry);
  };
  if (stored.dtype == DType::kInt32) return from_integers(int32_t{});
  if (stored.dtype == DType::kInt64) return from_integers(int64_t{});
  return stored.dtype == DType::kUInt8
             ? resample_as<uint8_t>(stored.shape, channels, read, geometry)
             : resample_as<float>(stored.shape, channels, read, geometry);
}

Raster resample(const Raster& raster, const Geometry& geometry) {
  Shape shape = raster.spatial();
  shape.insert(shape.begin(), raster.channels());
  return resample_as<float>(shape, Channels::kFirst,
                            parts_of(shape, std::as_bytes(raster.values())), geometry);
}

bool fill_padding(const Raster& raster, const Geometry& geometry, float value) {
  const std::span<float> values = raster.values();
  bool has_padding = false;
  int64_t inner = element_count(raster.spatial());
  for (const AxisMap& axis : geometry.axes()) {
    const int64_t outer = std::exchange(inner, inner / axis.size());
    for (int64_t place = 0; place < axis.size(); ++place) {
      if (!axis.is_padded(place)) continue;
      has_padding = true;
      for (int64_t at = place * inner; at < std::ssize(values); at += outer)
        std::fill_n(&values[at], inner, value);
    }
  }
  return has_padding;
}

}  // namespace stint
