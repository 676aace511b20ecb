#include "stint/data/column.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace stint {

Column::Column(std::shared_ptr<const ShardIndex> index, Side side, const TensorSpec& row,
               Classes classes)
    : index_(std::move(index)),
      side_(side),
      dtype_(row.dtype),
      row_bytes_(row.bytes()),
      classes_(std::move(classes)) {
  if (side == Side::kTarget || index_->more_inputs.empty()) return;
  const SourceInfo info = index_->describe_rows(TargetKind::kAsStored);
  joined_ = info.inputs();
  row_bytes_ = info.input_bytes();
}

int64_t Column::block_rows(const Shard& shard) const {
  // Small blocks shuffle well, so small data still gets a hundred of them.
  const int64_t wanted =
      std::min(divide_up(kWorthwhileBytes, row_bytes_), divide_up(index_->rows(), 100));
  return divide_up(wanted, chunk_rows(shard)) * chunk_rows(shard);
}

std::shared_ptr<const Hdf5Array> Column::open(const Shard& shard) const {
  return open_.get(&shard, [&] {
    return std::make_shared<Hdf5Array>(shard.path, stored().name, stored().samples_last);
  });
}

std::vector<int64_t> Column::number_labels(const Hdf5Array& array, const Shard& shard,
                                           Range rows) const {
  if (!array.info().is_text) return read_labels(array, shard.path, rows, classes_.count);
  std::vector<int64_t> labels;
  for (const std::string& name : array.read_text(rows)) {
    const auto found = std::ranges::lower_bound(classes_.names, name);
    if (found == classes_.names.end() || *found != name) {
      throw InputError(fmt::format(
          "{}: row {} of dataset '{}' has the label '{:.80}', which is not a class of this run",
          shard.path.string(), rows.begin + labels.size(), array.info().name, name));
    }
    labels.push_back(found - classes_.names.begin());
  }
  return labels;
}

void Column::read_joined(const Shard& shard, Range rows, std::span<std::byte> into) const {
  const auto first = open(shard);
  const auto more = open_more_.get(&shard, [&] {
    auto arrays = std::make_shared<std::vector<std::unique_ptr<Hdf5Array>>>();
    for (const ArrayInfo& info : index_->more_inputs)
      arrays->push_back(std::make_unique<Hdf5Array>(shard.path, info.name, info.samples_last));
    return arrays;
  });
  std::vector<std::byte> values;
  for (size_t i = 0; i < joined_.size(); ++i) {
    const int64_t width = joined_[i].bytes();
    values.resize(rows.size() * width);
    (i == 0 ? *first : *(*more)[i - 1]).read(rows, joined_[i].dtype, values);
    for (int64_t row = 0; row < rows.size(); ++row)
      std::memcpy(&into[row * row_bytes_], &values[row * width], width);
    into = into.subspan(width);
  }
}

void Column::read(const Shard& shard, Range rows, std::span<std::byte> into) const {
  if (side_ == Side::kTarget && !index_->has_targets) {
    std::ranges::fill(into, std::byte{0});
    return;
  }
  if (!joined_.empty()) return read_joined(shard, rows, into);
  const auto array = open(shard);
  if (classes_.count == 0) return array->read(rows, dtype_, into);
  const std::vector<int64_t> labels = number_labels(*array, shard, rows);
  if (labels.size() * sizeof(int64_t) != into.size()) {
    throw InputError(shard.path.string() + " changed while it was being read");
  }
  std::memcpy(into.data(), labels.data(), into.size());
}

bool Column::is_worth_reading_alone(const Shard& shard, const Box& part) const {
  // Labels may have lost an axis of one.
  if (row_bytes_ < kWorthwhileBytes || part.size.size() + 1 != stored().shape.size()) return false;
  if (chunk_rows(shard) == 1) return true;
  const ArrayInfo& info = open(shard)->info();
  if (info.chunk.size() != info.shape.size()) return false;
  // By the size alone, so that all crops of a run go the same way.
  int64_t touched = info.chunk_rows();
  const Shape row = info.row_shape();
  for (size_t axis = 0; axis < row.size(); ++axis) {
    const int64_t chunk = info.chunk[axis + (info.samples_last ? 0 : 1)];
    touched *= std::min(row[axis], part.size[axis] + chunk - 1);
  }
  return touched <= element_count(row);
}

void Column::read_part(const Shard& shard, int64_t row, const Box& part,
                       std::span<std::byte> into) const {
  open(shard)->read_part(row, part, dtype_, into);
}

}  // namespace stint
