#pragma once

#include <optional>
#include <span>

#include "data/stored_sample.hpp"
#include "device/vector_kernels.hpp"
#include "sources/transform/channels.hpp"
#include "sources/transform/transform_list.hpp"

namespace stint {

/// Whether inputs of this type are brought to the range 0 to 1, even by an empty list.
bool divides_by_255(DType stored, const TransformList& transforms);

/// Turns stored samples into float32 with the channels first. A target that lies over the
/// input is cropped, flipped and resized with it. Any number of threads may run it at once.
class Pipeline {
 public:
  /// `input` and `target` describe one stored sample, whose result every other must match in shape.
  /// Throws InputError if the transforms do not fit it.
  Pipeline(TransformList transforms, Channels channels, TensorSpec input, TensorSpec target);

  const TensorSpec& input() const { return input_; }
  const TensorSpec& target() const { return target_; }
  bool target_follows() const { return target_channels_.has_value(); }

  /// For each channel, what the last transform normalises by. Empty unless all before that leave
  /// values that are bytes over 255, apart from rounding.
  std::vector<kernels::ChannelNorm> last_norms() const;
  /// Makes it give the nearest bytes, and leave `last_norms` to the caller.
  void give_bytes();

  /// For `stint inspect`.
  std::string result_text() const {
    return "The model would get " + input_.text() + " and " + target_.text() + ".";
  }

  /// The result is a function of the sample and the key alone. Throws InputError if it would have
  /// another shape than `input()`.
  void run(const StoredSample& sample, uint64_t key, std::span<std::byte> input,
           std::span<std::byte> target) const;

 private:
  TransformList transforms_;
  Channels channels_;
  TensorSpec stored_input_;
  TensorSpec stored_target_;
  std::optional<Channels> target_channels_;
  bool divides_by_255_;
  TensorSpec input_;
  TensorSpec target_;
};

}  // namespace stint
