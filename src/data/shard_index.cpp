#include "stint/data/shard_index.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "stint/base/phase.hpp"
#include "stint/base/text.hpp"
#include "stint/data/discovery.hpp"

namespace stint {
namespace {

using Infos = std::vector<Hdf5DatasetInfo>;

/// The only dataset whose last name is among `usual`, or an empty name.
std::string by_usual_name(const Infos& datasets, const std::set<std::string>& usual,
                          const std::string& taken) {
  std::vector<std::string> matches;
  for (const Hdf5DatasetInfo& info : datasets) {
    if (info.name != taken && usual.contains(lower_case(Path(info.name).filename().string()))) {
      matches.push_back(info.name);
    }
  }
  return matches.size() == 1 ? matches.front() : "";
}

/// The only dataset that has as many rows as `partner`, or an empty name.
std::string by_row_count(const Infos& datasets, const std::string& partner) {
  const auto known = std::ranges::find(datasets, partner, &Hdf5DatasetInfo::name);
  std::vector<std::string> matches;
  for (const Hdf5DatasetInfo& info : datasets) {
    if (known != datasets.end() && info.name != partner && info.rows() == known->rows()) {
      matches.push_back(info.name);
    }
  }
  return matches.size() == 1 ? matches.front() : "";
}

std::vector<Path> share_paths(const Communicator& ranks, const std::string& pattern) {
  const std::string joined = ranks.from_root([&] {
    std::string text;
    for (const Path& path : find_shards(pattern)) text += path.native() + '\0';
    return text;
  });
  std::vector<Path> paths;
  for (size_t start = 0; start < joined.size(); start = joined.find('\0', start) + 1) {
    paths.emplace_back(&joined[start]);
  }
  return paths;
}

void describe_first(const Path& path, DatasetNames names, ShardIndex& index) {
  const Hdf5File file(path);
  for (std::string* name : {&names.input, &names.target}) {
    name->erase(0, name->find_first_not_of('/'));
    if (!name->empty()) file.describe(*name);
  }
  if (names.input.empty() || names.target.empty()) {
    const Infos datasets = file.datasets();
    try {
      names = guess_datasets(datasets, names);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", path.string(), error.what()));
    }
  }
  index.input = file.describe(names.input);
  index.target = file.describe(names.target);
}

/// Returns the shard's rows.
int64_t check_shard(const Path& path, const Path& first_path, const ShardIndex& index) {
  const Hdf5File file(path);
  const auto rows_of = [&](const Hdf5DatasetInfo& first, bool type_matters) {
    const Hdf5DatasetInfo own = file.describe(first.name);
    const bool scaled_alike = (own.dtype == DType::kUInt8) == (first.dtype == DType::kUInt8);
    if (own.row_shape() != first.row_shape() || (type_matters && !scaled_alike)) {
      throw InputError(
          fmt::format("{}: rows of dataset '{}' are {}, but in {} they are {}", path.string(),
                      own.name, TensorSpec{own.dtype, own.row_shape()}.text(), first_path.string(),
                      TensorSpec{first.dtype, first.row_shape()}.text()));
    }
    if (element_count(own.row_shape()) == 0) {
      throw InputError(fmt::format("{}: rows of dataset '{}' are empty", path.string(), own.name));
    }
    return own.rows();
  };
  const int64_t inputs = rows_of(index.input, true);
  const int64_t targets = rows_of(index.target, false);
  if (inputs != targets) {
    throw InputError(fmt::format("{}: dataset '{}' has {} rows, but '{}' has {}", path.string(),
                                 index.input.name, inputs, index.target.name, targets));
  }
  return inputs;
}

}  // namespace

DatasetNames guess_datasets(const Infos& datasets, DatasetNames names) {
  if (names.input.empty()) {
    names.input = by_usual_name(
        datasets, {"x", "input", "inputs", "image", "images", "data", "features", "boards"},
        names.target);
  }
  if (names.target.empty()) {
    names.target = by_usual_name(
        datasets, {"y", "target", "targets", "label", "labels", "evaluations", "scores"},
        names.input);
  }
  if (names.input.empty() && names.target.empty() && datasets.size() == 2) {
    const int64_t first = element_count(datasets[0].row_shape());
    const int64_t second = element_count(datasets[1].row_shape());
    if (first != second) names.input = datasets[first > second ? 0 : 1].name;
  }
  if (names.input.empty()) names.input = by_row_count(datasets, names.target);
  if (names.target.empty()) names.target = by_row_count(datasets, names.input);
  if (!names.input.empty() && !names.target.empty()) return names;

  constexpr size_t kMostListed = 20;
  std::string listing = datasets.empty() ? " no numeric datasets" : "";
  for (size_t i = 0; i < std::min(datasets.size(), kMostListed); ++i) {
    listing +=
        fmt::format("{} {} {}", i == 0 ? "" : ",", datasets[i].name, shape_text(datasets[i].shape));
  }
  throw InputError(fmt::format(
      "cannot tell which datasets to train on: name them with --input and --target. It has{}{}",
      listing, datasets.size() > kMostListed ? " and more" : ""));
}

void ShardIndex::keep_first(int64_t rows) {
  std::erase_if(shards, [&](const Shard& shard) { return shard.rows.begin >= rows; });
  shards.back().rows.end = std::min(shards.back().rows.end, rows);
}

ShardIndex index_shards(const Communicator& ranks, const std::string& pattern,
                        const DatasetNames& names, const std::function<void()>& poll) {
  const std::vector<Path> paths = share_paths(ranks, pattern);
  ShardIndex index;
  std::vector<uint64_t> rows(paths.size());
  ranks.agree([&] {
    describe_first(paths.front(), names, index);
    for (size_t i = ranks.rank(); i < paths.size(); i += ranks.size()) {
      poll();
      rows[i] = check_shard(paths[i], paths.front(), index);
      note_progress();
    }
  });
  ranks.merge_bits(rows);
  const std::vector<std::string> shard_names = relative_names(paths);
  for (size_t i = 0; i < paths.size(); ++i) {
    const int64_t first = index.rows();
    index.shards.push_back(
        {paths[i], shard_names[i], {first, first + static_cast<int64_t>(rows[i])}});
  }
  if (index.rows() == 0) {
    throw AgreedError(fmt::format("{}: dataset '{}' has no rows", pattern, index.input.name),
                      ExitCode::kBadInput);
  }
  return index;
}

}  // namespace stint
