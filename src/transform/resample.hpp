#pragma once

#include "field.hpp"
#include "geometry.hpp"
#include "stint/transform/channels.hpp"
#include "stint/transform/stored_sample.hpp"

namespace stint {

/// Reads the part of an array that the geometry reaches, and applies it.
Field resample(const TensorSpec& stored, Channels channels, const ReadPart& read,
               const Geometry& geometry);

Field resample(const Field& field, const Geometry& geometry);

}  // namespace stint
