#include "sources/images/image_pairs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "sources/images/image.hpp"
#include "sources/images/image_labels.hpp"

namespace stint {
namespace {

const std::set<std::string> kInputWords{"image", "images", "img",       "imgs",
                                        "input", "inputs", "jpegimages"};
const std::set<std::string> kTargetWords{
    "mask",   "masks",        "label",         "labels",
    "target", "targets",      "annotation",    "annotations",
    "seg",    "segmentation", "segmentations", "segmentationclass",
    "gt",     "ground_truth", "groundtruth",   "trimaps"};

std::string without_extension(std::string_view name) {
  return std::string(name.substr(0, name.rfind('.')));
}

/// The word that ends a name with no extension, after `_`, `-` or a dot. Else empty.
std::string last_word(const std::string& stem) {
  const size_t cut = stem.find_last_of("_-./");
  return cut == std::string::npos || stem[cut] == '/' ? "" : stem.substr(cut + 1);
}

/// `7_mask` and `7_image` are both `7`.
std::string without_role(std::string stem) {
  const std::string word = lower_case(last_word(stem));
  if (kInputWords.contains(word) || kTargetWords.contains(word))
    stem.resize(stem.size() - word.size() - 1);
  return stem;
}

bool is_ending(const std::string& marker) { return has_image_extension("." + marker); }

/// What is left of a name to pair it by. Nothing unless it lies in that folder or has that ending.
std::optional<std::string> key_under(std::string_view name, const std::string& marker) {
  if (!is_ending(marker)) {
    std::string path = "/" + without_extension(name);
    const size_t at = path.rfind("/" + marker + "/");
    return at == std::string::npos ? std::nullopt
                                   : std::optional(without_role(path.erase(at, marker.size() + 1)));
  }
  const std::string ending = lower_case(marker.substr(marker.find_first_not_of("._-")));
  const size_t cut = name.size() - ending.size() - 1;
  if (name.size() <= ending.size() || !lower_case(name).ends_with(ending) ||
      std::string_view("._-").find(name[cut]) == std::string_view::npos)
    return std::nullopt;
  return without_role(std::string(name.substr(0, cut)));
}

using Keyed = std::vector<std::pair<int64_t, std::string>>;

/// Shards may use the same names, so of several targets an input takes the one in its own archive.
std::vector<std::pair<int64_t, int64_t>> match(const ImageIndex& index, const Keyed& inputs,
                                               const ImageIndex& other, const Keyed& targets) {
  std::unordered_map<std::string, std::vector<int64_t>> by_key;
  for (const auto& [row, key] : targets) by_key[key].push_back(row);
  std::vector<std::pair<int64_t, int64_t>> rows;
  for (const auto& [row, key] : inputs) {
    std::vector<int64_t> found = by_key[key];
    const auto store = &index.store_of(row) - index.stores.data();
    if (found.size() > 1)
      std::erase_if(found, [&](int64_t target) {
        return &other.store_of(target) - other.stores.data() != store;
      });
    if (found.size() != 1) {
      throw InputError(fmt::format("{} has {} of its name to be its target", index.name_of(row),
                                   by_key[key].empty() ? "no picture" : "several pictures"));
    }
    rows.emplace_back(row, found.front());
  }
  return rows;
}

/// Nothing if no picture is such an input, or such a target where one is needed.
std::optional<ImagePairs> pair_by(const ImageIndex& index, ImagePairs pairs, bool needs_targets) {
  Keyed inputs;
  Keyed targets;
  std::set<std::string> splits;
  for (int64_t row = 0; row < index.rows(); ++row) {
    if (auto key = key_under(index.own_name(row), pairs.target)) {
      targets.emplace_back(row, std::move(*key));
    } else if (key = key_under(index.own_name(row), pairs.input); key) {
      for (const Path& folder : Path(*key).parent_path())
        splits.insert(split_named(folder.native()));
      inputs.emplace_back(row, std::move(*key));
    }
  }
  if (inputs.empty() || (needs_targets && targets.empty())) return std::nullopt;
  if (splits.erase(""); splits.size() > 1 && needs_targets) {
    throw InputError(
        fmt::format("{} holds both '{}' and '{}'. Give --data-path the training images alone, and "
                    "--target-path their targets",
                    index.stores.front().path.string(), *splits.begin(), *splits.rbegin()));
  }
  if (needs_targets) pairs.rows = match(index, inputs, index, targets);
  for (size_t i = 0; i < inputs.size() && !needs_targets; ++i)
    pairs.rows.emplace_back(inputs[i].first, -1);
  return pairs;
}

std::optional<ImagePairs> guess_by_folders(const ImageIndex& index, bool needs_targets) {
  std::set<std::string> folders;
  const size_t common = index.common_folder_length();
  for (int64_t row = 0; row < index.rows(); ++row) {
    for (const Path& folder : Path(index.own_name(row).substr(common)).parent_path())
      folders.insert(folder);
  }
  const auto named = [&](const std::set<std::string>& words) {
    std::vector<std::string> found;
    std::ranges::copy_if(folders, std::back_inserter(found),
                         [&](auto& name) { return words.contains(lower_case(name)); });
    return found;
  };
  const std::vector<std::string> inputs = named(kInputWords);
  const std::vector<std::string> targets = named(kTargetWords);
  if (targets.empty()) return std::nullopt;
  if (inputs.size() == 1 && targets.size() == 1)
    return pair_by(index, {inputs[0], targets[0]}, needs_targets);
  // `mask` may be a class, as beside `no_mask`.
  folders.erase(targets[0]);
  if (folders.empty() || !needs_targets || (inputs.empty() && folders.size() > 1))
    return std::nullopt;
  const ImagePairs likely{inputs.empty() ? *folders.begin() : inputs[0], targets[0]};
  if (inputs.empty() && failure_of([&] { pair_by(index, likely, true); })) return std::nullopt;
  throw InputError(
      fmt::format("the folders in {} may be inputs and their targets, or classes. Give --input {} "
                  "--target {}, or else --target {}",
                  index.stores.front().path.string(), likely.input, likely.target, kTopFolder));
}

std::optional<ImagePairs> guess_by_endings(const ImageIndex& index, bool needs_targets) {
  std::set<std::string> input_endings;
  std::set<std::string> target_endings;
  int64_t targets = 0;
  for (int64_t row = 0; row < index.rows(); ++row) {
    const std::string name = lower_case(index.own_name(row));
    const std::string word = last_word(without_extension(name));
    const std::string extension = name.substr(name.rfind('.') + 1);
    const bool is_target = kTargetWords.contains(word);
    targets += is_target ? 1 : 0;
    (is_target ? target_endings : input_endings)
        .insert(is_target ? fmt::format("{}.{}", word, extension) : extension);
  }
  if (3 * targets < index.rows() || input_endings.empty()) return std::nullopt;
  const ImagePairs likely{*input_endings.begin(), *target_endings.begin()};
  std::optional<ImagePairs> pairs;
  const std::exception_ptr failure =
      failure_of([&] { pairs = pair_by(index, likely, needs_targets); });
  // Where they lie in different folders, `7_mask.png` is a picture of the class `mask`.
  const auto folder_of = [&](int64_t row) { return Path(index.own_name(row)).parent_path(); };
  const auto is_target = [&](int64_t row) {
    return key_under(index.own_name(row), likely.target).has_value();
  };
  bool are_mixed = false;
  for (int64_t row = 1; row < index.rows(); ++row)
    are_mixed |= folder_of(row) == folder_of(row - 1) && is_target(row) != is_target(row - 1);
  if (!are_mixed) return std::nullopt;
  if (failure) std::rethrow_exception(failure);
  if (input_endings.size() == 1 && target_endings.size() == 1) return pairs;
  throw InputError(
      fmt::format("{} has pictures and their targets with several endings. Name one of each, as in "
                  "--input {} --target {}",
                  index.stores.front().path.string(), likely.input, likely.target));
}

}  // namespace

bool names_pairs(const std::string& input, const std::string& target) {
  const bool is_label =
      target.ends_with("cls") || target.ends_with("json") || target.ends_with("txt");
  return !input.empty() && !target.empty() && !names_classes(target) && !is_label &&
         is_ending(input) == is_ending(target);
}

std::optional<ImagePairs> pair_within(const ImageIndex& index, const SideRequest& request) {
  const bool needs_targets = request.run.kind != TargetKind::kNone;
  if (!request.labels.empty() || names_classes(request.target)) return std::nullopt;
  const bool are_hints = request.run.config.names_are_hints;
  if (names_pairs(request.input, request.target)) {
    if (auto pairs = pair_by(index, {request.input, request.target}, needs_targets)) return pairs;
    if (!are_hints) {
      throw InputError(
          fmt::format("{} lacks pictures in the folder or with the ending '{}' or '{}'",
                      index.stores.front().path.string(), request.input, request.target));
    }
  }
  const bool has_labels = std::ranges::any_of(
      index.stores, [](const ImageStore& store) { return !store.listing.label(0).empty(); });
  if (has_labels || (!are_hints && !(request.input.empty() && request.target.empty())))
    return std::nullopt;
  if (auto pairs = guess_by_folders(index, needs_targets)) return pairs;
  return guess_by_endings(index, needs_targets);
}

ImagePairs pair_across(const ImageIndex& inputs, const ImageIndex& targets,
                       const SideRequest& request) {
  const bool has_endings = is_ending(request.input) && is_ending(request.target);
  const auto keys_of = [&](const ImageIndex& index, const std::string& ending) {
    Keyed keyed;
    const size_t common = index.common_folder_length();
    for (int64_t row = 0; row < index.rows(); ++row) {
      const std::string_view name = index.own_name(row).substr(common);
      if (auto key = has_endings ? key_under(name, ending) : without_role(without_extension(name)))
        keyed.emplace_back(row, std::move(*key));
    }
    if (keyed.empty())
      throw InputError(
          fmt::format("no picture in {} ends in {}", index.stores.front().path.string(), ending));
    return keyed;
  };
  return {has_endings ? request.input : "", has_endings ? request.target : "",
          match(inputs, keys_of(inputs, request.input), targets, keys_of(targets, request.target))};
}

}  // namespace stint
