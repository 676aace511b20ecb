#pragma once

#include "data/stored_sample.hpp"
#include "sources/transform/channels.hpp"
#include "sources/transform/geometry.hpp"
#include "sources/transform/raster.hpp"

namespace stint {

/// Reads the part of an array that the geometry reaches, and applies it.
Raster resample(const TensorSpec& stored, Channels channels, const ReadPart& read,
                const Geometry& geometry);

Raster resample(const Raster& raster, const Geometry& geometry);

/// Gives this value to each place of a geometry's result that has padding in it. Returns whether
/// there is one.
bool fill_padding(const Raster& raster, const Geometry& geometry, float value);

}  // namespace stint
