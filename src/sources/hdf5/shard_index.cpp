#include "sources/hdf5/shard_index.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "sources/transform/channels.hpp"

namespace stint {
namespace {

constexpr int64_t kWideIntegers = 1;
constexpr int64_t kFloats = 2;
/// Bits of `Shard::traits`.
constexpr int64_t kLacksTargets = 1;
constexpr int64_t kIsPacked = 2;
/// The list of their blocks is held in memory.
constexpr int64_t kMostRows = int64_t{1} << 32U;

/// Of an input's bits in `Shard::input_types`. Inputs beyond the word's room share the last.
size_t type_shift(size_t input) { return 2 * std::min<size_t>(input, 30); }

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

/// Finds a shard's first gap, or with `refuses` throws for it.
int64_t written_rows_of(const DecodedArray& array, const Path& path, const ValueRule& rule,
                        bool refuses) {
  const std::optional<Gap> gap = array.stored().first_gap();
  if (!gap || (rule.fill && !array.info().is_text)) return array.info().rows();
  if (!refuses) return gap->rows.begin;
  throw InputError(
      fmt::format("{}: rows {} to {} of dataset '{}' have values that were never written{}. Write "
                  "them, leave them "
                  "out with --num-samples, or give --fill X to read them as X",
                  path.string(), gap->rows.begin, gap->rows.end - 1, array.info().name,
                  gap->source.empty() ? "" : " in its source " + gap->source));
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
      shard.traits |= kIsPacked;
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
    const int64_t type = own.dtype == DType::kFloat32 ? kFloats : (own.is_wide ? kWideIntegers : 0);
    shard.input_types |= type << type_shift(place);
    if (place == 0) shard.input_chunk_rows = own.chunk_rows();
    shard.written_rows =
        std::min(shard.written_rows, written_rows_of(array, shard.path, index.input_rule, false));
    note_packing(array);
  }
  if (index.has_targets)
    check_like_first(shard.target_path, targets.info(), index, index.target, request.run.kind);
  if (index.has_targets && targets.may_lack_values()) shard.traits |= kLacksTargets;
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

/// The shape of a sample's labels, if the inputs bear it out. Else one-hot labels would pass for
/// those of pixels.
std::optional<Shape> label_shape(Shape pixels, const Shape& input) {
  if (element_count(pixels) == 1) return Shape();
  if (pixels.size() > 1 && pixels.front() == 1) pixels.erase(pixels.begin());
  if (pixels.size() > 1 && pixels.back() == 1) pixels.pop_back();
  return dense_channels(input, pixels, Channels::kFirst) ? std::optional(pixels) : std::nullopt;
}

Shape without_axis(Shape shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<int64_t>(axis));
  return shape;
}

/// Judges by the first rows of the first shard.
std::optional<size_t> find_one_hot_axis(const ShardIndex& index) {
  constexpr int64_t kValues = 1 << 14;
  const Shape row = index.target.row_shape();
  const Shape input = index.inputs[0].row_shape();
  // Tokens with a label each may also have just one that is set.
  const bool are_tokens = index.inputs[0].dtype == DType::kInt64 && label_shape(row, input);
  if (index.target.is_text || element_count(row) == 1 || index.target.rows() == 0 || are_tokens)
    return std::nullopt;
  const DecodedArray array(index.shards[0].target_path, index.target.name, index.target.axis,
                           index.target_rule);
  std::vector<double> values;
  for (const size_t axis : {row.size() - 1, size_t{0}}) {
    if (row[axis] < 2 || !label_shape(without_axis(row, axis), input)) continue;
    if (values.empty())
      values = array.read_doubles(
          {0, std::min(index.target.rows(), divide_up(kValues, element_count(row)))});
    if (one_hot_labels(values, row, axis).size() * row[axis] == values.size()) return axis;
  }
  return std::nullopt;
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
                    "holds numbers. Store "
                    "the names as strings, or if those are the places, give the run's "
                    "--class-names in its order",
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
  if (run.kind == TargetKind::kClass) index.one_hot_axis = find_one_hot_axis(index);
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

std::string ShardIndex::input_names() const {
  std::string names;
  for (const ArrayInfo& input : inputs) names += (names.empty() ? "" : ",") + input.name;
  return names;
}

std::string ShardIndex::axis_text() const {
  if (inputs[0].axis == SampleAxis::kFile) return "one sample in each file";
  return inputs[0].samples_last() ? "samples on the last axis" : "samples on the first axis";
}

Classes ShardIndex::classes() const {
  Classes own{std::ssize(class_names), {class_names.begin(), class_names.end()}};
  for (const Shard& shard : shards)
    own.count = std::max(own.count, target.is_text ? 0 : shard.labels.classes);
  if (one_hot_axis) own.count = target.row_shape()[*one_hot_axis];
  return own;
}

const Shard& ShardIndex::shard_of(int64_t row) const {
  return *std::ranges::upper_bound(shards, row, {},
                                   [](const Shard& shard) { return shard.rows.end; });
}

void ShardIndex::keep_first(int64_t rows) {
  if (rows < this->rows())
    std::erase_if(shards, [&](const Shard& shard) { return shard.rows.begin >= rows; });
  shards.back().is_cut = shards.back().rows.end > rows;
  shards.back().rows.end = std::min(shards.back().rows.end, rows);
  for (const Shard& shard : shards) {
    if (shard.written_rows >= shard.rows.size()) continue;
    try {
      for (const ArrayInfo& info : inputs)
        written_rows_of({shard.path, info.name, info.axis, input_rule}, shard.path, input_rule,
                        true);
      written_rows_of({shard.target_path, target.name, target.axis, target_rule}, shard.target_path,
                      target_rule, true);
    } catch (const InputError& error) {
      throw AgreedError(error.what(), error.code());
    }
  }
}

bool ShardIndex::is_packed() const {
  return std::ranges::any_of(shards,
                             [](const Shard& shard) { return (shard.traits & kIsPacked) != 0; });
}

bool ShardIndex::may_lack_targets() const {
  return std::ranges::any_of(
      shards, [](const Shard& shard) { return (shard.traits & kLacksTargets) != 0; });
}

Schema ShardIndex::describe_rows(TargetKind kind) const {
  const std::string first = shards.front().path.string();
  int64_t types = 0;
  for (const Shard& shard : shards) types |= shard.input_types;
  Schema schema;
  // An input takes the narrowest type that holds it in every shard.
  for (const ArrayInfo& array : inputs) {
    const int64_t own = types >> type_shift(schema.fields.size());
    DType dtype = array.dtype == DType::kUInt8 ? DType::kUInt8 : DType::kInt32;
    if (dtype == DType::kInt32 && (own & kWideIntegers) != 0) dtype = DType::kInt64;
    if (dtype != DType::kUInt8 && (own & kFloats) != 0) dtype = DType::kFloat32;
    schema.fields.push_back({array.name, {dtype, array.row_shape()}, array.dtype == DType::kInt64});
  }
  schema.fields.push_back({target.name, {DType::kFloat32, target.row_shape()}});
  schema.fields.back().white = target.dtype == DType::kUInt8 ? 255 : 0;
  schema.may_lack_targets = may_lack_targets();
  if (kind == TargetKind::kNone) schema.target() = {DType::kUInt8, {}};
  if (kind == TargetKind::kAsStored || kind == TargetKind::kNone) return schema;
  if (kind == TargetKind::kForModel && !target.is_text) {
    if (target.dtype != DType::kFloat32) schema.target().dtype = DType::kInt64;
    return schema;
  }
  if (kind == TargetKind::kReal) {
    if (!target.is_text) return schema;
    throw InputError(fmt::format("{}: dataset '{}' holds strings, and the loss needs numbers",
                                 first, target.name));
  }
  const Shape row = target.row_shape();
  const auto pixels =
      label_shape(one_hot_axis ? without_axis(row, *one_hot_axis) : row, schema.input().shape);
  if (!pixels || (target.is_text && !pixels->empty())) {
    throw InputError(fmt::format(
        "{}: the loss needs one label per sample or per pixel, or one-hot rows, but rows of "
        "dataset '{}' have the "
        "shape {}, and the inputs {}. For real-valued targets use --loss mse, and for 0s and 1s "
        "--loss bce",
        first, target.name, shape_text(schema.target().shape), shape_text(schema.input().shape)));
  }
  schema.target() = {DType::kInt64, *pixels};
  return schema;
}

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

std::vector<int64_t> ShardIndex::read_labels(const DecodedArray& array, Range rows) const {
  const std::vector<double> values = array.read_doubles(rows);
  const int64_t per_row = element_count(target.row_shape());
  if (one_hot_axis) {
    const int64_t classes = target.row_shape()[*one_hot_axis];
    std::vector<int64_t> labels = one_hot_labels(values, target.row_shape(), *one_hot_axis);
    if (std::ssize(labels) * classes == std::ssize(values)) return labels;
    throw InputError(
        array.place_of(rows.begin + (std::ssize(labels) * classes / per_row)) +
        " is not one-hot, as the first rows are. For several labels at once use --loss bce");
  }
  std::vector<int64_t> labels(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_missing = std::isnan(values[i]) && array.may_lack_values();
    if (!is_missing && !label_rule.allows(values[i]))
      label_rule.refuse(array.place_of(rows.begin + (i / per_row)), values[i]);
    labels[i] =
        is_missing ? target_rule.missing_target.value_or(-1) : static_cast<int64_t>(values[i]);
  }
  return labels;
}

}  // namespace stint
