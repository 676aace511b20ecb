#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stint/base/tensor_spec.hpp"

namespace stint {

/// One transform as the user wrote it, with its defaults filled in.
struct Transform {
  /// Those that move values come first.
  enum class Kind {
    kResize,
    kCenterCrop,
    kRandomCrop,
    kRandomResizedCrop,
    kFlip,
    kColorJitter,
    kGrayscale,
    kNormalize,
    kScale,
  };

  Kind kind;
  /// Empty for a kind that takes none.
  Shape size = {};
  /// The arguments after the size, in the order of `parameters_of`. Each is one number or several.
  std::vector<std::vector<double>> arguments = {};

  bool is_geometric() const { return kind <= Kind::kFlip; }
  std::string text() const;
};

using TransformList = std::vector<Transform>;

/// Reads `resize:256x256,flip:0.5`, or `none`. Throws InputError.
TransformList parse_transforms(std::string_view text);
/// The one form that all spellings of a list share. `parse_transforms` reads it back.
std::string transforms_text(const TransformList& list);

/// The names of a transform's arguments, in their order. Throws InputError for an unknown one.
std::vector<std::string> parameters_of(std::string_view name);

/// What validation uses by default: central crops for the random ones, and no flips or jitter.
TransformList without_randomness(const TransformList& list);

}  // namespace stint
