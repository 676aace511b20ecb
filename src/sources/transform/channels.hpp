#pragma once

#include <optional>

#include "sources/transform/transform_list.hpp"

namespace stint {

/// Which axis of a stored sample counts channels. All the others are spatial.
enum class Channels { kNone, kFirst, kLast };

Shape spatial_shape(const Shape& shape, Channels channels);

/// `asked` is "first", "last", "none" or "auto", which judges by the shape and by what the
/// transforms ask of it, and throws InputError if that leaves a doubt that matters.
Channels guess_channels(std::string_view asked, const TensorSpec& sample,
                        const TransformList& transforms);

/// How a target lies over an input of these spatial sizes. Nothing if it does not.
std::optional<Channels> dense_channels(const Shape& target, const Shape& spatial, Channels input);

}  // namespace stint
