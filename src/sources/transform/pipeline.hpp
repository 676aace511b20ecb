#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/source.hpp"
#include "sources/transform/channels.hpp"
#include "sources/transform/geometry.hpp"
#include "sources/transform/raster.hpp"
#include "sources/transform/transform_list.hpp"

namespace stint {

/// The product of the list's `scale` factors. Nothing if it has none, and pictures are then divided
/// by their field's divisor.
std::optional<double> scale_of(const TransformList& transforms);

/// Turns a stored sample's first input into float32 with the channels first. The other fields that
/// lie on its grid are cropped, flipped and resized with it. Any number of threads may run it at
/// once.
class Pipeline {
 public:
  /// `stored` describes one stored sample, whose result every other must match in shape. Throws
  /// InputError if the transforms do not fit it.
  Pipeline(TransformList transforms, Channels channels, Schema stored);

  /// Of the results.
  const Schema& schema() const { return schema_; }
  bool follows(size_t field) const { return followers_[field].has_value(); }
  /// Whether the targets of the first sample are padded in some draws.
  bool pads_targets() const { return pads_targets_; }

  /// For each channel, what the last transform normalises by. Empty unless all before that leave
  /// values that are bytes over 255, apart from rounding.
  std::vector<kernels::ChannelNorm> last_norms() const;
  /// Makes it give the nearest bytes, and leave `last_norms` to the device.
  void give_bytes();

  /// For `stint inspect`.
  std::string result_text() const {
    return "The model would get " + schema_.inputs_text() + " and " + schema_.target().text() + ".";
  }

  /// The result is a function of the sample and the key alone. Throws InputError if it would have
  /// other shapes than `schema()`.
  void run(const StoredSample& sample, uint64_t key, FieldBuffers into) const;

 private:
  void plan_follower(size_t field, const Shape& spatial, const Geometry& geometry);
  /// Applies each run of geometric transforms, as it was drawn for the first input.
  void follow(size_t field, const StoredField& stored, const std::vector<Geometry>& geometries,
              std::span<std::byte> into) const;
  void store_first(const Raster& raster, const StoredField& stored,
                   std::span<std::byte> into) const;

  TransformList transforms_;
  Channels channels_;
  Schema schema_;
  float divisor_;
  /// By field: where its channels are, if it moves with the first input.
  std::vector<std::optional<Channels>> followers_;
  bool pads_targets_ = false;
};

}  // namespace stint
