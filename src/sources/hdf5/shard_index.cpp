#include "sources/hdf5/shard_index.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "sources/transform/channels.hpp"

namespace stint {
namespace {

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

}  // namespace

int64_t written_rows_of(const DecodedArray& array, const Path& path, const ValueRule& rule,
                        bool refuses) {
  const std::optional<Gap> gap = array.stored().first_gap();
  if (!gap || (rule.fill && !array.info().is_text)) return array.info().rows();
  if (!refuses) return gap->rows.begin;
  throw InputError(
      fmt::format("{}: rows {} to {} of dataset '{}' have values that were never written{}. Write "
                  "them, leave them out with --num-samples, or give --fill X to read them as X",
                  path.string(), gap->rows.begin, gap->rows.end - 1, array.info().name,
                  gap->source.empty() ? "" : " in its source " + gap->source));
}

std::optional<size_t> ShardIndex::find_one_hot_axis() const {
  constexpr int64_t kValues = 1 << 14;
  const Shape row = target.row_shape();
  const Shape input = inputs[0].row_shape();
  // Tokens with a label each may also have just one that is set.
  const bool are_tokens = inputs[0].dtype == DType::kInt64 && label_shape(row, input);
  if (target.is_text || element_count(row) == 1 || target.rows() == 0 || are_tokens)
    return std::nullopt;
  const DecodedArray array(shards[0].target_path, target.name, target.axis, target_rule);
  std::vector<double> values;
  for (const size_t axis : {row.size() - 1, size_t{0}}) {
    if (row[axis] < 2 || !label_shape(without_axis(row, axis), input)) continue;
    if (values.empty())
      values =
          array.read_doubles({0, std::min(target.rows(), divide_up(kValues, element_count(row)))});
    if (one_hot_labels(values, row, axis).size() * row[axis] == values.size()) return axis;
  }
  return std::nullopt;
}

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
  return std::ranges::any_of(
      shards, [](const Shard& shard) { return (shard.traits & Shard::kIsPacked) != 0; });
}

bool ShardIndex::may_lack_targets() const {
  return std::ranges::any_of(
      shards, [](const Shard& shard) { return (shard.traits & Shard::kLacksTargets) != 0; });
}

Schema ShardIndex::describe_rows(TargetKind kind) const {
  const std::string first = shards.front().path.string();
  int64_t types = 0;
  for (const Shard& shard : shards) types |= shard.input_types;
  Schema schema;
  // An input takes the narrowest type that holds it in every shard.
  for (const ArrayInfo& array : inputs) {
    const int64_t own = types >> Shard::type_shift(schema.fields.size());
    DType dtype = array.dtype == DType::kUInt8 ? DType::kUInt8 : DType::kInt32;
    if (dtype == DType::kInt32 && (own & Shard::kWideIntegers) != 0) dtype = DType::kInt64;
    if (dtype != DType::kUInt8 && (own & Shard::kFloats) != 0) dtype = DType::kFloat32;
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
        "dataset '{}' have the shape {}, and the inputs {}. For real-valued targets use --loss "
        "mse, and for 0s and 1s --loss bce",
        first, target.name, shape_text(schema.target().shape), shape_text(schema.input().shape)));
  }
  schema.target() = {DType::kInt64, *pixels};
  return schema;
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
