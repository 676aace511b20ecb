// Makes a ShardIndex: lists the shards, has each rank examine its share, and merges what they
// found.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "sources/hdf5/shard_index.hpp"

namespace stint {
namespace {

/// The list of their blocks is held in memory.
constexpr int64_t kMostRows = int64_t{1} << 32U;

void check_like_first(const Path& path, const ArrayInfo& own, const ShardIndex& index,
                      const ArrayInfo& first, TargetKind kind) {
  const bool keeps_type =
      kind == TargetKind::kAsStored || (kind == TargetKind::kForModel && &first == &index.target);
  const bool copied_alike = !keeps_type || own.dtype == first.dtype;
  const bool may_be_picture =
      &first != &index.target || (kind == TargetKind::kReal && first.row_shape().size() > 1);
  const bool scaled_alike =
      !may_be_picture || (own.dtype == DType::kUInt8) == (first.dtype == DType::kUInt8);
  if (own.row_shape() == first.row_shape() && own.is_text == first.is_text && scaled_alike &&
      copied_alike)
    return;
  throw InputError(fmt::format("{}: rows of dataset '{}' are {} {}, but in {} they are {} {}",
                               path.string(), own.name, own.stored_type,
                               shape_text(own.row_shape()), index.shards.front().path.string(),
                               first.stored_type, shape_text(first.row_shape())));
}

void check_row_limit(const Path& path, int64_t rows) {
  if (rows > kMostRows)
    throw InputError(fmt::format("{} brings the data to {} rows, which is over the limit of 2^32",
                                 path.string(), rows));
}

void go_through_labels(Shard& shard, ShardIndex& index, const DecodedArray& targets,
                       const Poll& poll) {
  for (const Range piece : reading_pieces(shard.written_rows, shard.target_chunk_rows,
                                          64 * element_count(index.target.row_shape()))) {
    poll();
    if (!index.target.is_text) {
      shard.labels.add(index.read_labels(targets, piece),
                       index.target_rule.missing_target.value_or(-1));
      continue;
    }
    for (std::string& name : targets.stored().read_text(piece)) {
      shard.labels.add(static_cast<int64_t>(std::hash<std::string>()(name) % 64));
      index.class_names.insert(std::move(name));
    }
    if (index.class_names.size() > kMostClassNames || index.class_names.contains("")) {
      throw InputError(fmt::format("{}: dataset '{}' has an empty label, or over {} different ones",
                                   shard.target_path.string(), index.target.name, kMostClassNames));
    }
  }
}

/// Fills in the shard's facts. Its rows are counted from 0.
void examine(Shard& shard, ShardIndex& index, const SideRequest& request) {
  const DecodedArray targets(shard.target_path, index.target.name, index.target.axis,
                             index.target_rule);
  shard.rows = {0, targets.info().rows()};
  check_row_limit(shard.path, shard.rows.size());
  shard.written_rows = index.has_targets
                           ? written_rows_of(targets, shard.target_path, index.target_rule, false)
                           : shard.rows.size();
  const auto note_packing = [&](const DecodedArray& array) {
    const ArrayInfo& stored = array.stored().info();
    if (stored.packing.changes_numbers() ||
        (stored.dtype == DType::kUInt8 && !stored.packing.missing.empty()))
      shard.traits |= Shard::kIsPacked;
  };
  note_packing(targets);
  for (size_t place = 0; place < index.inputs.size(); ++place) {
    const ArrayInfo& first = index.inputs[place];
    const DecodedArray array(shard.path, first.name, first.axis, index.input_rule);
    const ArrayInfo& own = array.info();
    check_like_first(shard.path, own, index, first, request.run.kind);
    if (own.rows() != shard.rows.size()) {
      const bool is_apart = shard.target_path != shard.path;
      throw InputError(fmt::format(
          "{}: dataset '{}' has {} rows, but '{}'{} has {}{}", shard.path.string(), own.name,
          own.rows(), index.target.name, is_apart ? " in " + shard.target_path.string() : "",
          shard.rows.size(),
          index.shards.size() > 1 ? ". If each file holds one sample, give --sample-axis file"
                                  : ""));
    }
    const int64_t type =
        own.dtype == DType::kFloat32 ? Shard::kFloats : (own.is_wide ? Shard::kWideIntegers : 0);
    shard.input_types |= type << Shard::type_shift(place);
    if (place == 0) shard.input_chunk_rows = own.chunk_rows();
    shard.written_rows =
        std::min(shard.written_rows, written_rows_of(array, shard.path, index.input_rule, false));
    note_packing(array);
  }
  if (index.has_targets && shard.target_path != shard.path)
    check_coordinates(shard.path, index.inputs[0].name, shard.target_path, index.target.name);
  if (index.has_targets)
    check_like_first(shard.target_path, targets.info(), index, index.target, request.run.kind);
  if (index.has_targets && targets.may_lack_values()) shard.traits |= Shard::kLacksTargets;
  shard.target_chunk_rows = targets.info().chunk_rows();
  if (request.run.kind == TargetKind::kClass || index.target.is_text)
    go_through_labels(shard, index, targets, request.poll);
}

/// The facts that the ranks exchange and that a run keeps.
auto facts_of(auto& shard) {
  return std::array{std::pair{"rows", &shard.rows.end},
                    std::pair{"input_chunk_rows", &shard.input_chunk_rows},
                    std::pair{"target_chunk_rows", &shard.target_chunk_rows},
                    std::pair{"written_rows", &shard.written_rows},
                    std::pair{"classes", &shard.labels.classes},
                    std::pair{"next_classes", &shard.labels.next_classes},
                    std::pair{"label_bits", &shard.labels.bits},
                    std::pair{"traits", &shard.traits},
                    std::pair{"input_types", &shard.input_types}};
}

/// All that the facts depend on.
std::string reading_key(const ShardIndex& index) {
  const auto axis = [](const ArrayInfo& info) {
    return info.axis == SampleAxis::kFile ? "file" : (info.samples_last() ? "true" : "false");
  };
  const ValueRule& rule = index.target_rule;
  return fmt::format("{} {} {} {} {} {} {} {} {}", index.input_names(), axis(index.inputs[0]),
                     index.target.name, axis(index.target), rule.is_raw, rule.keeps_packing,
                     rule.fill.value_or(NAN), rule.missing_target.value_or(0),
                     index.one_hot_axis.has_value());
}

/// A part of a file no longer describes that file.
std::string fingerprint_text(const Shard& shard) {
  const uint64_t both = shard.fingerprint + (3 * shard.target_fingerprint);
  return fmt::format("{:016x}", shard.is_cut ? ~both : both);
}

void examine_own_share(const Communicator& ranks, ShardIndex& index, const SideRequest& request) {
  const Json& earlier = request.earlier;
  std::map<std::string, const Json*> known;
  if (earlier.contains("read_as") && earlier["read_as"] == reading_key(index)) {
    for (const Json& shard : earlier.at("shards")) known[shard.at("name")] = &shard;
  }
  for (size_t i = ranks.rank(); i < index.shards.size(); i += ranks.size()) {
    request.poll();
    Shard& shard = index.shards[i];
    shard.fingerprint = fingerprint_of(shard.path);
    if (shard.target_path != shard.path)
      shard.target_fingerprint = fingerprint_of(shard.target_path);
    const auto old = known.find(shard.name);
    const bool labels_known = old != known.end() && (request.run.kind != TargetKind::kClass ||
                                                     old->second->at("classes") > 0);
    if (!labels_known || old->second->at("fingerprint") != fingerprint_text(shard)) {
      examine(shard, index, request);
      continue;
    }
    for (const auto& [name, value] : facts_of(shard)) *value = old->second->at(name).get<int64_t>();
    if (index.class_names.empty())
      index.class_names = earlier.at("class_names").get<std::set<std::string>>();
  }
}

/// Files are paired in their order, so a missing one would shift all the rest.
void check_pairs(const SideRequest& request) {
  const std::vector<Path>& inputs = request.files.paths;
  const std::vector<Path>& targets = request.target_files.paths;
  if (request.target_files.format != request.files.format)
    throw InputError(fmt::format("{} is not HDF5, as the inputs are", targets.front().string()));
  if (inputs.size() != targets.size()) {
    throw InputError(
        fmt::format("there are {} of inputs and {} of targets: --target-path needs one for each",
                    counted(std::ssize(inputs), "file"), targets.size()));
  }
  // Two lists that match differ from their first names in the same way.
  const auto marks = [](const std::vector<Path>& paths) {
    std::vector<std::string> names = relative_names(paths);
    for (std::string& name : names) {
      name = Path(name).replace_extension().string();
      std::erase_if(name, [](unsigned char c) { return std::isdigit(c) == 0; });
    }
    return names;
  };
  const std::vector<std::string> own = marks(inputs);
  const std::vector<std::string> other = marks(targets);
  const size_t odd = std::ranges::mismatch(own, other).in1 - own.begin();
  if (odd == own.size() || odd == 0) return;
  throw InputError(fmt::format("{} would get the targets of {}, whose number differs",
                               inputs[odd].string(), targets[odd].string()));
}

ShardIndex list_shards(const SideRequest& request) {
  const DataRequest& run = request.run;
  const std::vector<Path>& paths = request.files.paths;
  const std::vector<Path>& targets =
      request.target_files.paths.empty() ? paths : request.target_files.paths;
  if (&targets != &paths) check_pairs(request);
  const std::vector<std::string> relative = relative_names(paths);
  // With no targets to compare lengths with, only the trained run knows which axis counts samples.
  const bool was_last = run.kind == TargetKind::kNone && run.config.sample_axis == "auto" &&
                        parse_json(run.earlier_identity)
                            .value("/training/read_as"_json_pointer, "")
                            .starts_with(request.input + " true ");
  ShardIndex index;
  static_cast<ChosenDatasets&>(index) =
      choose_datasets(request, was_last ? "last" : run.config.sample_axis);
  // What `stint pack` wrote has its own list of names.
  if (request.numbers_are_names && !index.target.is_text &&
      !leads_anywhere(targets.front().parent_path() / "classes.txt")) {
    throw InputError(
        fmt::format("the run's classes are named by numbers that are not their places, and '{}' "
                    "holds numbers. Store the names as strings, or if those are the places, give "
                    "the run's --class-names in its order",
                    index.target.name));
  }
  index.has_targets = run.kind != TargetKind::kNone;
  index.target_rule =
      index.input_rule = {run.config.raw_values == true, request.keeps_packing, run.config.fill};
  index.target_rule.missing_target = run.ignore_label.value_or(kDefaultIgnoredLabel);
  index.label_rule = request.targets().labels;
  for (size_t i = 0; i < paths.size(); ++i)
    index.shards.push_back({paths[i], targets[i], relative[i], {}});
  check_row_limit(paths.front(), index.target.rows());
  for (ArrayInfo& info : index.inputs)
    info = DecodedArray(paths.front(), info.name, info.axis, index.input_rule).info();
  index.target =
      DecodedArray(targets.front(), index.target.name, index.target.axis, index.target_rule).info();
  if (run.kind == TargetKind::kAsStored && index.inputs.size() > 1)
    throw InputError("pack takes one input");
  if (index.inputs[0].rows() != index.target.rows()) return index;
  if (run.kind == TargetKind::kClass) index.one_hot_axis = index.find_one_hot_axis();
  index.describe_rows(run.kind);
  return index;
}

void merge_shares(const Communicator& ranks, ShardIndex& index) {
  std::vector<uint64_t> words;
  for (size_t i = 0; i < index.shards.size(); ++i) {
    const bool own = std::cmp_equal(i % ranks.size(), ranks.rank());
    for (const auto& [name, value] : facts_of(index.shards[i])) words.push_back(own ? *value : 0);
    words.insert(words.end(), {index.shards[i].fingerprint, index.shards[i].target_fingerprint});
  }
  ranks.merge_bits(words);
  auto word = words.begin();
  int64_t first_row = 0;
  for (Shard& shard : index.shards) {
    for (const auto& [name, value] : facts_of(shard)) *value = static_cast<int64_t>(*word++);
    shard.fingerprint = *word++;
    shard.target_fingerprint = *word++;
    shard.rows = {first_row, first_row + shard.rows.end};
    first_row = shard.rows.end;
  }

  const auto joined = [&] {
    std::string text;
    for (const std::string& name : index.class_names) text += name + '\0';
    return text;
  };
  const auto add = [&](const std::string& text) {
    for (std::string& name : split(text, '\0')) index.class_names.insert(std::move(name));
    index.class_names.erase("");
  };
  for (const std::string& text : ranks.gather(joined())) add(text);
  add(ranks.broadcast(joined()));
}

}  // namespace

Json ShardIndex::to_json() const {
  Json list = Json::array();
  for (Shard shard : shards) {
    shard.rows = {0, shard.rows.size()};
    Json& fields = list.emplace_back(Json{{"name", shard.name}});
    for (const auto& [name, value] : facts_of(shard)) fields[name] = *value;
    fields["fingerprint"] = fingerprint_text(shard);
  }
  return {
      {"read_as", reading_key(*this)}, {"class_names", class_names}, {"shards", std::move(list)}};
}

ShardIndex index_shards(const Communicator& ranks, const SideRequest& request) {
  if (!request.labels.empty()) {
    throw AgreedError(
        fmt::format(
            "{} is for images, and {} is HDF5: name its labels with --target or --target-path",
            request.labels, request.path),
        ExitCode::kBadInput);
  }
  ShardIndex index;
  ranks.agree_patiently([&] {
    index = list_shards(request);
    examine_own_share(ranks, index, request);
  });
  merge_shares(ranks, index);
  ranks.agree([&] { check_row_limit(index.shards.back().path, index.rows()); });
  if (index.rows() == 0) {
    throw AgreedError(fmt::format("{}: dataset '{}' has no rows",
                                  index.shards.front().path.string(), index.inputs[0].name),
                      ExitCode::kBadInput);
  }
  return index;
}

}  // namespace stint
