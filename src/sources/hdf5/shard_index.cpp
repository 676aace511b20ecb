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

/// Of an input's bits in `Shard::input_types`. Inputs beyond the word's room share the last.
size_t type_shift(size_t input) { return 2 * std::min<size_t>(input, 30); }

void check_like_first(const Path& path, const ArrayInfo& own, const ShardIndex& index,
                      const ArrayInfo& first, TargetKind kind) {
  const bool keeps_type =
      kind == TargetKind::kAsStored || (kind == TargetKind::kForModel && &first == &index.target);
  const bool copied_alike = !keeps_type || own.dtype == first.dtype;
  const bool scaled_alike =
      &first == &index.target || (own.dtype == DType::kUInt8) == (first.dtype == DType::kUInt8);
  if (own.row_shape() == first.row_shape() && own.is_text == first.is_text && scaled_alike &&
      copied_alike)
    return;
  throw InputError(fmt::format("{}: rows of dataset '{}' are {} {}, but in {} they are {} {}",
                               path.string(), own.name, own.stored_type,
                               shape_text(own.row_shape()), index.shards.front().path.string(),
                               first.stored_type, shape_text(first.row_shape())));
}

/// Fills in the shard's facts. Its rows are counted from 0.
void examine(Shard& shard, ShardIndex& index, const SideRequest& request) {
  const Hdf5Array targets(shard.path, index.target.name, index.target.samples_last);
  for (size_t place = 0; place < index.inputs.size(); ++place) {
    const ArrayInfo& first = index.inputs[place];
    const ArrayInfo own = Hdf5Array(shard.path, first.name, first.samples_last).info();
    check_like_first(shard.path, own, index, first, request.run.kind);
    if (own.rows() != targets.info().rows()) {
      throw InputError(fmt::format("{}: dataset '{}' has {} rows, but '{}' has {}",
                                   shard.path.string(), own.name, own.rows(), index.target.name,
                                   targets.info().rows()));
    }
    const int64_t type = own.dtype == DType::kFloat32 ? kFloats : (own.is_wide ? kWideIntegers : 0);
    shard.input_types |= type << type_shift(place);
    if (place == 0) shard.input_chunk_rows = own.chunk_rows();
  }
  check_like_first(shard.path, targets.info(), index, index.target, request.run.kind);
  shard.rows = {0, targets.info().rows()};
  shard.target_chunk_rows = targets.info().chunk_rows();
  if (request.run.kind != TargetKind::kClass && !index.target.is_text) return;
  for (const Range piece : reading_pieces(shard.rows.size(), shard.target_chunk_rows,
                                          64 * element_count(index.target.row_shape()))) {
    request.poll();
    if (!index.target.is_text) {
      const auto labels = read_labels(targets, shard.path, piece, request.class_limit());
      shard.classes = std::max(shard.classes, std::ranges::max(labels) + 1);
      continue;
    }
    for (std::string& name : targets.read_text(piece)) index.class_names.insert(std::move(name));
    if (index.class_names.size() > kMostClassNames || index.class_names.contains("")) {
      throw InputError(fmt::format("{}: dataset '{}' has an empty label, or over {} different ones",
                                   shard.path.string(), index.target.name, kMostClassNames));
    }
  }
}

/// The facts that the ranks exchange and that a run keeps.
auto facts_of(auto& shard) {
  return std::array{
      std::pair{"rows", &shard.rows.end}, std::pair{"input_chunk_rows", &shard.input_chunk_rows},
      std::pair{"target_chunk_rows", &shard.target_chunk_rows},
      std::pair{"classes", &shard.classes}, std::pair{"input_types", &shard.input_types}};
}

std::string reading_key(const ShardIndex& index) {
  return fmt::format("{} {} {} {}", index.input_names(), index.inputs[0].samples_last,
                     index.target.name, index.target.samples_last);
}

void examine_own_share(const Communicator& ranks, ShardIndex& index, const SideRequest& request) {
  const Json& earlier = request.earlier;
  std::map<std::string, const Json*> known;
  if (earlier.contains("read_as") && earlier["read_as"] == reading_key(index)) {
    for (const Json& shard : earlier.at("shards")) {
      if (shard.contains("input_types")) known[shard.at("name")] = &shard;
    }
  }
  for (size_t i = ranks.rank(); i < index.shards.size(); i += ranks.size()) {
    request.poll();
    Shard& shard = index.shards[i];
    shard.fingerprint = fingerprint_of(shard.path);
    const auto old = known.find(shard.name);
    const bool labels_known =
        old != known.end() && (request.run.kind != TargetKind::kClass || index.target.is_text ||
                               old->second->at("classes") > 0);
    if (!labels_known ||
        old->second->at("fingerprint") != fmt::format("{:016x}", shard.fingerprint)) {
      examine(shard, index, request);
      continue;
    }
    for (const auto& [name, value] : facts_of(shard))
      *value = count_from_json(old->second->at(name));
    if (index.class_names.empty())
      index.class_names = earlier.at("class_names").get<std::set<std::string>>();
  }
}

void merge_shares(const Communicator& ranks, ShardIndex& index) {
  std::vector<uint64_t> words;
  for (size_t i = 0; i < index.shards.size(); ++i) {
    const bool own = std::cmp_equal(i % ranks.size(), ranks.rank());
    for (const auto& [name, value] : facts_of(index.shards[i])) words.push_back(own ? *value : 0);
    words.push_back(index.shards[i].fingerprint);
  }
  ranks.merge_bits(words);
  auto word = words.begin();
  int64_t first_row = 0;
  for (Shard& shard : index.shards) {
    for (const auto& [name, value] : facts_of(shard)) *value = static_cast<int64_t>(*word++);
    shard.fingerprint = *word++;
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

Classes ShardIndex::classes() const {
  Classes own{std::ssize(class_names), {class_names.begin(), class_names.end()}};
  for (const Shard& shard : shards) own.count = std::max(own.count, shard.classes);
  return own;
}

const Shard& ShardIndex::shard_of(int64_t row) const {
  return *std::ranges::upper_bound(shards, row, {},
                                   [](const Shard& shard) { return shard.rows.end; });
}

void ShardIndex::keep_first(int64_t rows) {
  std::erase_if(shards, [&](const Shard& shard) { return shard.rows.begin >= rows; });
  // What is left of the last no longer describes its file.
  if (shards.back().rows.end > rows) shards.back().fingerprint = ~shards.back().fingerprint;
  shards.back().rows.end = std::min(shards.back().rows.end, rows);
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
  Shape pixels = schema.target().shape;
  if (element_count(pixels) == 1) pixels.clear();
  if (pixels.size() > 1 && pixels.front() == 1) pixels.erase(pixels.begin());
  if (pixels.size() > 1 && pixels.back() == 1) pixels.pop_back();
  // The inputs must bear the pixels out, or one-hot labels would pass for them.
  if (!pixels.empty() &&
      (target.is_text || !dense_channels(schema.input().shape, pixels, Channels::kFirst))) {
    throw InputError(fmt::format(
        "{}: the loss needs one label per sample or per pixel, but rows of dataset '{}' have the "
        "shape {}, and the inputs {}. For real-valued targets use --loss mse, and for 0s and 1s "
        "--loss bce",
        first, target.name, shape_text(schema.target().shape), shape_text(schema.input().shape)));
  }
  schema.target() = {DType::kInt64, pixels};
  return schema;
}

Json ShardIndex::to_json() const {
  Json list = Json::array();
  for (Shard shard : shards) {
    shard.rows = {0, shard.rows.size()};
    Json& fields = list.emplace_back(Json{{"name", shard.name}});
    for (const auto& [name, value] : facts_of(shard)) fields[name] = *value;
    fields["fingerprint"] = fmt::format("{:016x}", shard.fingerprint);
  }
  return {
      {"read_as", reading_key(*this)}, {"class_names", class_names}, {"shards", std::move(list)}};
}

ShardIndex index_shards(const Communicator& ranks, const SideRequest& request) {
  if (!request.labels.empty()) {
    throw AgreedError(fmt::format("{} is for images, and {} is HDF5: name its labels with --target",
                                  request.labels, request.path),
                      ExitCode::kBadInput);
  }
  const DataRequest& run = request.run;
  DatasetNames names{request.input, request.target, run.config.sample_axis,
                     run.config.names_are_hints};
  // With no targets to compare lengths with, only the trained run knows which axis counts samples.
  if (run.kind == TargetKind::kNone && parse_json(run.earlier_identity)
                                           .value("/training/read_as"_json_pointer, "")
                                           .starts_with(request.input + " true "))
    names.sample_axis = "last";
  const std::vector<Path>& paths = request.files.paths;
  const std::vector<std::string> relative = relative_names(paths);
  ShardIndex index;
  index.has_targets = run.kind != TargetKind::kNone;
  for (size_t i = 0; i < paths.size(); ++i) index.shards.push_back({paths[i], relative[i], {}});
  ranks.agree_patiently([&] {
    static_cast<ChosenDatasets&>(index) = choose_datasets(paths.front(), names, run.kind);
    if (run.kind == TargetKind::kAsStored && index.inputs.size() > 1)
      throw InputError("pack takes one input");
    if (index.inputs[0].rows() == index.target.rows()) index.describe_rows(run.kind);
    examine_own_share(ranks, index, request);
  });
  merge_shares(ranks, index);
  if (index.rows() == 0) {
    throw AgreedError(
        fmt::format("{}: dataset '{}' has no rows", paths.front().string(), index.inputs[0].name),
        ExitCode::kBadInput);
  }
  return index;
}

std::vector<int64_t> read_labels(const Hdf5Array& array, const Path& path, Range rows,
                                 int64_t limit) {
  const std::vector<double> values = array.read_doubles(rows);
  for (size_t i = 0; i < values.size(); ++i) {
    const bool whole = values[i] == std::floor(values[i]);
    if (whole && values[i] >= 0 && values[i] < static_cast<double>(limit)) continue;
    throw InputError(fmt::format("{}: row {} of dataset '{}' has the label {}, but {}",
                                 path.string(), rows.begin + (i * rows.size() / values.size()),
                                 array.info().name, values[i], why_not_a_class(values[i], limit)));
  }
  return {values.begin(), values.end()};
}

}  // namespace stint
