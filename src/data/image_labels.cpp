#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "stint/base/text.hpp"
#include "stint/data/image_index.hpp"

namespace stint {
namespace {

std::string_view name_in_store(const ImageIndex& index, int64_t row) {
  const ImageStore& store = index.store_of(row);
  return store.listing.name(row - store.rows.begin);
}

/// The length of the deepest folder that holds every image.
size_t common_folder_length(const ImageIndex& index) {
  std::string_view common = name_in_store(index, 0);
  for (int64_t row = 1; row < index.rows(); ++row) {
    const auto end = std::ranges::mismatch(common, name_in_store(index, row)).in1;
    common = common.substr(0, end - common.begin());
  }
  return common.rfind('/') + 1;
}

/// Pointing one level too high would otherwise train a model to tell `train` from `test`.
void check_not_splits(const ImageIndex& index, const std::vector<std::string>& classes) {
  const std::set<std::string> splits{"train", "training",   "val",  "valid",
                                     "dev",   "validation", "test", "testing"};
  const auto is_split = [&](const std::string& name) {
    return std::ranges::any_of(split(lower_case(name), '_'),
                               [&](const std::string& word) { return splits.contains(word); });
  };
  if (!std::ranges::all_of(classes, is_split)) return;
  throw InputError(fmt::format(
      "{} holds the folders '{}' and '{}', which are not classes. Give --data-path the training "
      "images alone, and --val-path the others",
      index.stores.front().path.string(), classes.front(), classes.back()));
}

}  // namespace

Targets label_images(const ImageIndex& index, const Path& labels_file,
                     const TargetRequest& request) {
  if (!labels_file.empty()) {
    const ArrayFile file(labels_file);
    if (file.rows() == index.rows()) return targets_from_file(file, request);
    throw InputError(fmt::format("{} has {}, but the data has {}", file.name(),
                                 counted(file.rows(), "label"), counted(index.rows(), "image")));
  }
  const auto where = [&](int64_t row) { return index.name_of(row); };
  const auto stored_label = [&](int64_t row) {
    const ImageStore& store = index.store_of(row);
    return std::string(store.listing.label(row - store.rows.begin));
  };
  for (int64_t row = 0; row < index.rows(); ++row) {
    if (!stored_label(row).empty())
      return targets_from_texts(index.rows(), stored_label, where, request);
  }
  const size_t common = common_folder_length(index);
  const auto folder = [&](int64_t row) {
    const std::string_view name = name_in_store(index, row).substr(common);
    const size_t slash = name.find('/');
    return std::string(name.substr(0, slash == std::string_view::npos ? 0 : slash));
  };
  Targets targets = targets_from_names(index.rows(), folder, where, request);
  check_not_splits(index, targets.classes.names);
  return targets;
}

}  // namespace stint
