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
      classes_(std::move(classes)) {}

int64_t Column::block_rows(const Shard& shard) const {
  // Small blocks shuffle well, but each read has its price. Small data still gets a hundred of
  // them.
  constexpr int64_t kWorthwhileBytes = 32 << 10;
  const int64_t wanted =
      std::min(divide_up(kWorthwhileBytes, row_bytes_), divide_up(index_->rows(), 100));
  return divide_up(wanted, chunk_rows(shard)) * chunk_rows(shard);
}

std::shared_ptr<const Hdf5Array> Column::open(const Shard& shard) const {
  constexpr size_t kMostOpen = 16;
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(open_, &shard, &decltype(open_)::value_type::first);
  if (found != open_.end()) {
    open_.splice(open_.begin(), open_, found);
  } else {
    const ArrayInfo& info = side_ == Side::kInput ? index_->input : index_->target;
    open_.emplace_front(&shard,
                        std::make_shared<Hdf5Array>(shard.path, info.name, info.samples_last));
    if (open_.size() > kMostOpen) open_.pop_back();
  }
  return open_.front().second;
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

void Column::read(const Shard& shard, Range rows, std::span<std::byte> into) const {
  const auto array = open(shard);
  if (classes_.count == 0) return array->read(rows, dtype_, into);
  const std::vector<int64_t> labels = number_labels(*array, shard, rows);
  if (labels.size() * sizeof(int64_t) != into.size()) {
    throw InputError(shard.path.string() + " changed while it was being read");
  }
  std::memcpy(into.data(), labels.data(), into.size());
}

}  // namespace stint
