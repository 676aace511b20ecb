#include "sources/hdf5/column.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace stint {

Column::Column(std::shared_ptr<const ShardIndex> index, Side side, const Schema& schema,
               const Classes& classes)
    : index_(std::move(index)),
      side_(side),
      fields_(side == Side::kInput ? schema.fields.begin() : schema.fields.end() - 1,
              schema.fields.end() - (side == Side::kInput ? 1 : 0)),
      stored_(side == Side::kInput ? std::span(index_->inputs)
                                   : std::span<const ArrayInfo>(&index_->target, 1)),
      row_bytes_(sample_bytes(fields_)),
      classes_(classes.count),
      class_numbers_(class_numbers(classes.names)) {}

int64_t Column::block_rows(const Shard& shard) const {
  // Small blocks shuffle well, so small data still gets a hundred of them.
  const int64_t wanted =
      std::min(divide_up(kWorthwhileBytes, nominal_bytes()), divide_up(index_->rows(), 100));
  return divide_up(wanted, chunk_rows(shard)) * chunk_rows(shard);
}

std::shared_ptr<const Column::Arrays> Column::open(const Shard& shard) const {
  return open_.get(&shard, [&] {
    auto arrays = std::make_shared<Arrays>();
    for (const ArrayInfo& info : stored_)
      arrays->emplace_back(side_ == Side::kInput ? shard.path : shard.target_path, info.name,
                           info.axis,
                           side_ == Side::kInput ? index_->input_rule : index_->target_rule);
    return arrays;
  });
}

std::vector<int64_t> Column::number_labels(const DecodedArray& array, Range rows) const {
  if (!array.info().is_text) return index_->read_labels(array, rows);
  std::vector<int64_t> labels;
  for (const std::string& name : array.stored().read_text(rows)) {
    const auto found = class_numbers_.find(name);
    if (found == class_numbers_.end()) {
      throw InputError(fmt::format("{} has the label '{:.80}', which is not a class of this run",
                                   array.place_of(rows.begin + std::ssize(labels)), name));
    }
    labels.push_back(found->second);
  }
  return labels;
}

void Column::watching(const Shard& shard, const std::function<void()>& read) const {
  const std::exception_ptr failure = failure_of(read);
  const bool is_apart = side_ == Side::kTarget && shard.target_path != shard.path;
  if (watch_)
    watch_->check(is_apart ? shard.target_path : shard.path,
                  is_apart ? shard.target_fingerprint : shard.fingerprint);
  if (failure) std::rethrow_exception(failure);
}

void Column::read(const Shard& shard, Range rows, std::span<std::byte> into) const {
  watching(shard, [&] { read_unwatched(shard, rows, into); });
}

void Column::read_unwatched(const Shard& shard, Range rows, std::span<std::byte> into) const {
  if (side_ == Side::kTarget && !index_->has_targets) {
    std::ranges::fill(into, std::byte{0});
    return;
  }
  const auto arrays = open(shard);
  if (classes_ > 0) {
    const std::vector<int64_t> labels = number_labels(arrays->front(), rows);
    if (labels.size() * sizeof(int64_t) != into.size())
      throw InputError(shard.path.string() + " changed while it was being read");
    std::memcpy(into.data(), labels.data(), into.size());
    return;
  }
  if (fields_.size() == 1) return arrays->front().read(rows, fields_[0].spec.dtype, into);
  std::vector<std::byte> values;
  for (size_t i = 0; i < fields_.size(); ++i) {
    const int64_t width = fields_[i].spec.bytes();
    values.resize(rows.size() * width);
    (*arrays)[i].read(rows, fields_[i].spec.dtype, values);
    for (int64_t row = 0; row < rows.size(); ++row)
      std::memcpy(&into[row * row_bytes_], &values[row * width], width);
    into = into.subspan(width);
  }
}

bool Column::is_worth_reading_alone(const Shard& shard, const Box& part) const {
  // Labels may have lost an axis of one, and missing ones are numbered only when they are read
  // whole.
  if ((classes_ > 0 && stored_[0].dtype == DType::kFloat32) || row_bytes_ < kWorthwhileBytes ||
      part.size.size() != stored_[0].row_shape().size())
    return false;
  if (chunk_rows(shard) == 1) return true;
  const ArrayInfo& info = open(shard)->front().info();
  if (info.chunk.size() != info.shape.size()) return false;
  // By the size alone, so that all crops of a run go the same way.
  int64_t touched = info.chunk_rows();
  const Shape row = info.row_shape();
  for (size_t axis = 0; axis < row.size(); ++axis) {
    const int64_t chunk = info.chunk[axis + info.first_row_axis()];
    touched *= std::min(row[axis], part.size[axis] + chunk - 1);
  }
  return touched <= element_count(row);
}

void Column::read_part(const Shard& shard, int64_t row, const Box& part,
                       std::span<std::byte> into) const {
  watching(shard, [&] { open(shard)->front().read_part(row, part, fields_[0].spec.dtype, into); });
}

Blocks blocks_of(const Column& inputs, const Column& targets) {
  const Column& larger = major_column(inputs, targets);
  Blocks blocks;
  for (const Shard& shard : larger.index().shards) {
    const int64_t step = larger.block_rows(shard);
    for (int64_t row = shard.rows.begin; row < shard.rows.end; row += step) {
      blocks.add({row, std::min(row + step, shard.rows.end)});
    }
  }
  return blocks;
}

void copy_to_fields(Bytes inputs, Bytes target, FieldBuffers into) {
  for (const std::span<std::byte> field : into.first(into.size() - 1)) {
    std::memcpy(field.data(), inputs.data(), field.size());
    inputs = inputs.subspan(field.size());
  }
  std::memcpy(into.back().data(), target.data(), target.size());
}

}  // namespace stint
