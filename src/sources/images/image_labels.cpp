#include "sources/images/image_labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <regex>
#include <set>

#include "base/text.hpp"

namespace stint {
namespace {

/// The first folder of a name, or nothing.
std::string top_folder(std::string_view name) {
  const size_t slash = name.find('/');
  return std::string(name.substr(0, slash == std::string_view::npos ? 0 : slash));
}

std::string parent_folder(std::string_view name) { return Path(name).parent_path().filename(); }

/// Pointing one level too high would otherwise train a model to tell `train` from `test`.
void check_top_folders_are_classes(const ImageIndex& index, size_t common) {
  std::map<std::string, std::set<std::string>> below;
  for (int64_t row = 0; row < index.rows(); ++row) {
    const std::string_view name = index.own_name(row).substr(common);
    std::set<std::string>& own = below[top_folder(name)];
    if (const std::string next = top_folder(name.substr(name.find('/') + 1)); !next.empty())
      own.insert(next);
  }
  const bool all_splits = std::ranges::all_of(
      std::views::keys(below), [](const std::string& name) { return !split_named(name).empty(); });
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

std::string archive_name(const ImageStore& store) {
  const std::string name = store.path.filename();
  return name.substr(0, std::min(name.rfind(".tar"), name.rfind('.')));
}

/// Whether each TAR is a class, as ImageNet's are. Shards are numbered instead.
bool are_archives_classes(const ImageIndex& index, bool may_be_one_class) {
  static const std::regex of_shard("(shard|part|chunk|batch|data|image|img|train|val|test).*[0-9]");
  if (index.format != Container::kTar || (index.stores.size() < 2 && !may_be_one_class))
    return false;
  std::set<std::string> words;
  bool name_their_images = true;
  for (const ImageStore& store : index.stores) {
    std::string name = archive_name(store);
    if (!split_named(name).empty() || std::regex_match(lower_case(name), of_shard)) return false;
    name_their_images &= Path(store.listing.name(0)).filename().string().starts_with(name + "_");
    std::erase_if(name, [](unsigned char c) { return std::isdigit(c) != 0; });
    words.insert(name);
  }
  return name_their_images || words.size() == index.stores.size();
}

/// Gives the value of `--target` that says what names the classes.
std::string guess_level(const ImageIndex& index, size_t common, bool may_be_one_class) {
  for (int64_t row = 0; row < index.rows(); ++row) {
    if (!top_folder(index.own_name(row).substr(common)).empty()) return std::string(kTopFolder);
  }
  if (may_be_one_class && common > 0 && index.stores.size() == 1) return std::string(kParentFolder);
  if (are_archives_classes(index, may_be_one_class)) return std::string(kArchiveName);
  if (may_be_one_class && common > 0) return std::string(kParentFolder);
  if (index.format != Container::kTar || index.stores.size() < 2) return std::string(kTopFolder);
  throw InputError(
      fmt::format("{} has no label. If each archive holds one class, give --target {}. Else give "
                  "--labels, or put a .cls or a JSON `label` beside each image",
                  index.name_of(0), kArchiveName));
}

}  // namespace

Targets label_images(const ImageIndex& index, const SideRequest& request,
                     std::vector<std::string>& notes) {
  if (request.run.kind == TargetKind::kNone)
    return {{DType::kUInt8, {}}, std::vector<std::byte>(index.rows()), {}};
  if (!request.labels.empty()) return labels_from_file(index, request, notes);
  const auto where = [&](int64_t row) { return index.name_of(row); };
  const auto stored_label = [&](int64_t row) {
    const ImageStore& store = index.store_of(row);
    return std::string(store.listing.label(row - store.rows.begin));
  };
  for (int64_t row = 0; row < index.rows() && !names_classes(request.target); ++row) {
    if (stored_label(row).empty()) continue;
    notes.emplace_back("images, with the labels that lie beside them");
    return targets_from_texts(index.rows(), stored_label, where, request.targets());
  }
  const bool is_given = names_classes(request.target);
  if (!request.target.empty() && !is_given && !request.run.config.names_are_hints) {
    throw InputError(fmt::format(
        "{} has no labels with the extension '{}'. For images, --target is that, or {}, {} or {}; "
        "or, with --input, the folder or the ending of pictures that are targets",
        index.stores.front().path.string(), request.target, kTopFolder, kParentFolder,
        kArchiveName));
  }
  const size_t common = index.common_folder_length();
  const std::string level =
      is_given ? request.target : guess_level(index, common, request.is_validation);
  const auto class_of = [&](int64_t row) {
    if (level == kArchiveName) return archive_name(index.store_of(row));
    return level == kParentFolder ? parent_folder(index.own_name(row))
                                  : top_folder(index.own_name(row).substr(common));
  };
  Targets targets = targets_from_names(index.rows(), class_of, where, request.targets());
  if (!is_given && level == kTopFolder) check_top_folders_are_classes(index, common);
  notes.push_back(fmt::format("images, whose classes are as under --target {}", level));
  return targets;
}

}  // namespace stint
