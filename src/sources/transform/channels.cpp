#include "sources/transform/channels.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "stint/base/error.hpp"

namespace stint {
namespace {

/// What a list of transforms tells of the samples that it was written for.
struct Hints {
  int64_t channels = 1;
  size_t spatial_axes = 0;
  /// Whether a transform's meaning depends on where the spatial axes begin.
  bool counts_from_first = false;
};

Hints hints_of(const TransformList& transforms) {
  Hints hints;
  for (const Transform& transform : transforms) {
    hints.spatial_axes = std::max(hints.spatial_axes, transform.size.size());
    hints.counts_from_first |=
        (transform.size.size() == 1 && (transform.kind == Transform::Kind::kCenterCrop ||
                                        transform.kind == Transform::Kind::kRandomCrop)) ||
        (transform.kind == Transform::Kind::kFlip && transform.arguments[1][0] >= 0);
    if (transform.kind != Transform::Kind::kNormalize) continue;
    for (const auto& values : transform.arguments)
      hints.channels = std::max(hints.channels, std::ssize(values));
  }
  return hints;
}

}  // namespace

Shape spatial_shape(const Shape& shape, Channels channels) {
  return {shape.begin() + (channels == Channels::kFirst ? 1 : 0),
          shape.end() - (channels == Channels::kLast ? 1 : 0)};
}

Channels guess_channels(std::string_view asked, const TensorSpec& sample,
                        const TransformList& transforms) {
  constexpr int64_t kMostColours = 4;
  const Shape& shape = sample.shape;
  if (asked == "first") return Channels::kFirst;
  if (asked == "last") return Channels::kLast;
  if (asked == "none" || shape.empty()) return Channels::kNone;
  if (transforms.empty()) {
    return shape.size() == 3 && shape.back() <= kMostColours && shape.front() > kMostColours &&
                   sample.dtype == DType::kUInt8
               ? Channels::kLast
               : Channels::kNone;
  }
  const Hints hints = hints_of(transforms);
  if (hints.spatial_axes >= shape.size()) return Channels::kNone;
  if (hints.channels > 1 && shape.front() == hints.channels) return Channels::kFirst;
  if (hints.channels > 1 && shape.back() == hints.channels) return Channels::kLast;
  if (shape.size() == 1) return Channels::kNone;
  if (shape.front() <= kMostColours) return Channels::kFirst;
  if (shape.back() <= kMostColours) return Channels::kLast;
  if (shape.size() == 2) return Channels::kNone;
  // A volume with no channels then comes out the same.
  const bool first_may_be_spatial =
      !hints.counts_from_first && shape.front() == std::ranges::min(shape);
  if (first_may_be_spatial && (shape.front() < shape[1] || shape[1] == shape.back()))
    return Channels::kFirst;
  throw InputError(
      fmt::format("the transforms must know which axis of samples of {} counts channels: give "
                  "--channels first, last or none",
                  shape_text(shape)));
}

std::optional<Channels> dense_channels(const Shape& target, const Shape& spatial, Channels input) {
  if (target.empty() || spatial.empty()) return std::nullopt;
  for (const Channels channels : {Channels::kNone, input, Channels::kFirst, Channels::kLast}) {
    if (spatial_shape(target, channels) == spatial) return channels;
  }
  return std::nullopt;
}

}  // namespace stint
