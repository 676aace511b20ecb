#pragma once

#include <optional>

#include "sources/images/image_index.hpp"

namespace stint {

/// Pictures whose targets are pictures, such as masks.
struct ImagePairs {
  /// As `--input` and `--target` take them. They may be empty under `--target-path`.
  std::string input;
  std::string target;
  /// The rows of each input and of its target, in the order of the inputs. The second is -1 if the
  /// run reads no targets.
  std::vector<std::pair<int64_t, int64_t>> rows = {};
};

/// Whether these values of `--input` and `--target` are two folders, or two endings of pictures.
bool names_pairs(const std::string& input, const std::string& target);

/// Pairs the pictures of two folders, or with two endings. If no flag names those, they must have
/// usual names, such as `images` and `masks`. Nothing if there are no such pairs. Throws InputError
/// for an input that has no target.
std::optional<ImagePairs> pair_within(const ImageIndex& index, const SideRequest& request);

/// Pairs the pictures of `--data-path` with those of `--target-path`, by their names, less any
/// endings that `--input` and `--target` give.
ImagePairs pair_across(const ImageIndex& inputs, const ImageIndex& targets,
                       const SideRequest& request);

}  // namespace stint
