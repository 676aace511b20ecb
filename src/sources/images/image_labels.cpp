#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "sources/images/image_index.hpp"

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

/// The first folder of a name, or nothing.
std::string top_folder(std::string_view name) {
  const size_t slash = name.find('/');
  return std::string(name.substr(0, slash == std::string_view::npos ? 0 : slash));
}

std::string parent_folder(std::string_view name) { return Path(name).parent_path().filename(); }

/// Pointing one level too high would otherwise train a model to tell `train` from `test`.
void check_top_folders_are_classes(const ImageIndex& index, size_t common) {
  const std::set<std::string> splits{"train",      "training", "val",    "valid",
                                     "validation", "test",     "testing"};
  std::map<std::string, std::set<std::string>> below;
  for (int64_t row = 0; row < index.rows(); ++row) {
    const std::string_view name = name_in_store(index, row).substr(common);
    std::set<std::string>& own = below[top_folder(name)];
    if (const std::string next = top_folder(name.substr(name.find('/') + 1)); !next.empty())
      own.insert(next);
  }
  const bool all_splits = std::ranges::all_of(
      std::views::keys(below),
      [&](const std::string& name) { return splits.contains(lower_case(name)); });
  std::map<std::string, int> holders;
  for (const auto& [top, folders] : below) {
    for (const std::string& folder : folders) ++holders[folder];
  }
  const auto shared =
      std::ranges::count_if(std::views::values(holders), [](int n) { return n > 1; });
  if (!all_splits && shared < 2) return;
  throw InputError(
      fmt::format("{} holds folders such as '{}' and '{}', which do not look like classes. Give "
                  "--data-path the training images alone, or say which folders are the classes, by "
                  "--target {} or --target {}",
                  index.stores.front().path.string(), below.begin()->first, below.rbegin()->first,
                  kTopFolder, kParentFolder));
}

Targets targets_from_labels_file(const ImageIndex& index, const Path& path,
                                 const TargetRequest& request) {
  const ArrayFile file(path);
  if (file.rows() != index.rows()) {
    throw InputError(fmt::format("{} has {}, but the data has {}", file.name(),
                                 counted(file.rows(), "label"), counted(index.rows(), "image")));
  }
  for (int64_t row = 1; row < index.rows() && index.format == Container::kFolder; ++row) {
    if (name_in_store(index, row - 1) < name_in_store(index, row)) continue;
    log::warn(
        "{} must list the images in natural order, with {} before {}. Python's sorted() has them "
        "the other way",
        file.name(), name_in_store(index, row - 1), name_in_store(index, row));
    break;
  }
  return targets_from_file(file, request);
}

}  // namespace

Targets label_images(const ImageIndex& index, const ImageLabels& labels,
                     const TargetRequest& request) {
  if (request.kind == TargetKind::kNone)
    return {{DType::kUInt8, {}}, std::vector<std::byte>(index.rows()), {}};
  if (!labels.file.empty()) return targets_from_labels_file(index, labels.file, request);
  const auto where = [&](int64_t row) { return index.name_of(row); };
  const auto stored_label = [&](int64_t row) {
    const ImageStore& store = index.store_of(row);
    return std::string(store.listing.label(row - store.rows.begin));
  };
  for (int64_t row = 0; row < index.rows(); ++row) {
    if (!stored_label(row).empty())
      return targets_from_texts(index.rows(), stored_label, where, request);
  }
  if (!labels.target.empty() && labels.target != kTopFolder && labels.target != kParentFolder) {
    throw InputError(fmt::format(
        "{} has no labels with the extension '{}'. For images, --target is that, or {} or {}",
        index.stores.front().path.string(), labels.target, kTopFolder, kParentFolder));
  }
  const size_t common = common_folder_length(index);
  const bool by_parent =
      labels.target == kParentFolder ||
      (labels.may_be_one_class && top_folder(name_in_store(index, 0).substr(common)).empty());
  const auto folder = [&](int64_t row) {
    const std::string_view name = name_in_store(index, row);
    return by_parent ? parent_folder(name) : top_folder(name.substr(common));
  };
  Targets targets = targets_from_names(index.rows(), folder, where, request);
  if (labels.target.empty()) check_top_folders_are_classes(index, common);
  return targets;
}

}  // namespace stint
