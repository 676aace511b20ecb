#pragma once

#include <string_view>

#include "sources/images/image_index.hpp"

namespace stint {

/// Values of `--target` that say what names the classes.
inline constexpr std::string_view kTopFolder = "top-folder";
inline constexpr std::string_view kParentFolder = "parent-folder";
inline constexpr std::string_view kArchiveName = "archive";

inline bool names_classes(std::string_view target) {
  return target == kTopFolder || target == kParentFolder || target == kArchiveName;
}

/// The labels in `--labels` if that is given, else those beside the images, else the names of their
/// folders or archives. It adds which it was to `notes`. Throws InputError if an image has none.
Targets label_images(const ImageIndex& index, const SideRequest& request,
                     std::vector<std::string>& notes);

/// From an NPY or IDX file with a row for each image, or a CSV file of names and labels.
Targets labels_from_file(const ImageIndex& index, const SideRequest& request,
                         std::vector<std::string>& notes);

}  // namespace stint
