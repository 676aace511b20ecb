#include "stint/data/memory_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "stint/base/log.hpp"
#include "stint/base/phase.hpp"

namespace stint {
namespace {

/// Between two reads a signal is noticed.
constexpr int64_t kBytesPerRead = int64_t{16} << 20U;

std::vector<int64_t> read_labels(const Hdf5File& file, const Shard& shard, const std::string& name,
                                 Range rows, int64_t class_limit) {
  std::vector<double> values(rows.size());
  file.read(name, rows, values);
  for (size_t i = 0; i < values.size(); ++i) {
    const bool whole = values[i] == std::floor(values[i]);
    if (whole && values[i] >= 0 && values[i] < static_cast<double>(class_limit)) continue;
    throw InputError(
        fmt::format("{}: row {} of dataset '{}' has the label {}, but {}", shard.path.string(),
                    rows.begin + i, name, values[i],
                    whole ? fmt::format("classes go from 0 to {}", class_limit - 1)
                          : "a class is a whole number. For real-valued targets use --loss mse"));
  }
  return {values.begin(), values.end()};
}

}  // namespace

SourceInfo describe_rows(const ShardIndex& index, TargetKind kind) {
  const DType input = index.input.dtype == DType::kUInt8 ? DType::kUInt8 : DType::kFloat32;
  SourceInfo info{.rows = index.rows(),
                  .input = {input, index.input.row_shape()},
                  .target = {DType::kFloat32, index.target.row_shape()}};
  if (kind == TargetKind::kReal) return info;
  if (element_count(info.target.shape) != 1) {
    throw InputError(fmt::format(
        "{}: the loss needs one label per sample, but rows of dataset '{}' have the shape {}. For "
        "real-valued targets use --loss mse",
        index.shards.front().path.string(), index.target.name, shape_text(info.target.shape)));
  }
  info.target = {DType::kInt64, {}};
  return info;
}

MemorySource::MemorySource(const World& world, const ShardIndex& index, const SourceInfo& rows,
                           int64_t class_limit, const std::function<void()>& poll)
    : info_(rows),
      input_bytes_(rows.input.bytes()),
      target_bytes_(rows.target.bytes()),
      memory_(world.node(), rows.rows * (input_bytes_ + target_bytes_)),
      digests_(index.shards.size()) {
  if (world.all().any(!memory_.shared() && world.node().size() > 1)) {
    log::warn("the ranks of a node cannot share memory, so each holds its own copy of the data");
  }
  const size_t first = memory_.shared() ? world.node().rank() : 0;
  const size_t stride = memory_.shared() ? world.node().size() : 1;
  world.all().agree_patiently([&] {
    memory_.check();
    for (size_t i = first; i < index.shards.size(); i += stride) {
      const Shard& shard = index.shards[i];
      info_.classes = std::max(info_.classes, load_shard(index, shard, class_limit, poll));
      Checksum digest;
      digest.add(inputs(shard.rows));
      digest.add(targets(shard.rows));
      digests_[i] = std::stoull(digest.hex().substr(0, 16), nullptr, 16);
    }
  });
  world.node().merge_bits(digests_);
  info_.classes = -world.all().min(-info_.classes);
  check_nodes_agree(world, index);
}

int64_t MemorySource::load_shard(const ShardIndex& index, const Shard& shard, int64_t class_limit,
                                 const std::function<void()>& poll) {
  const Hdf5File file(shard.path);
  // Whole chunks, so that none is decompressed twice.
  const auto in_pieces = [&](const std::string& name, int64_t row_bytes, auto read) {
    const int64_t chunk = file.describe(name).chunk_rows;
    const int64_t piece = divide_up(divide_up(kBytesPerRead, row_bytes), chunk) * chunk;
    for (int64_t row = 0; row < shard.rows.size(); row += piece) {
      poll();
      const Range own = intersect({row, row + piece}, {0, shard.rows.size()});
      read(name, own, Range{shard.rows.begin + own.begin, shard.rows.begin + own.end});
      note_progress();
    }
  };
  in_pieces(index.input.name, input_bytes_, [&](const std::string& name, Range own, Range rows) {
    file.read(name, own, info_.input.dtype, inputs(rows));
  });
  int64_t classes = 0;
  in_pieces(index.target.name, target_bytes_, [&](const std::string& name, Range own, Range rows) {
    if (info_.target.dtype == DType::kFloat32) {
      return file.read(name, own, DType::kFloat32, targets(rows));
    }
    const std::vector<int64_t> labels = read_labels(file, shard, name, own, class_limit);
    classes = std::max(classes, std::ranges::max(labels) + 1);
    std::memcpy(targets(rows).data(), labels.data(), targets(rows).size());
  });
  return classes;
}

/// Each node may read its own copy from a local disk, and one of them may be stale.
void MemorySource::check_nodes_agree(const World& world, const ShardIndex& index) const {
  std::vector<uint64_t> merged = digests_;
  world.all().merge_bits(merged);
  world.all().agree([&] {
    const auto own = std::ranges::mismatch(digests_, merged).in1;
    if (own == digests_.end()) return;
    throw InputError(fmt::format("{} differs between nodes: copy the data again",
                                 index.shards[own - digests_.begin()].path.string()));
  });
}

std::span<std::byte> MemorySource::inputs(Range rows) const {
  return memory_.span().subspan(rows.begin * input_bytes_, rows.size() * input_bytes_);
}

std::span<std::byte> MemorySource::targets(Range rows) const {
  return memory_.span().subspan((info_.rows * input_bytes_) + (rows.begin * target_bytes_),
                                rows.size() * target_bytes_);
}

void MemorySource::read(int64_t row, std::span<std::byte> input,
                        std::span<std::byte> target) const {
  std::memcpy(input.data(), inputs({row, row + 1}).data(), input_bytes_);
  std::memcpy(target.data(), targets({row, row + 1}).data(), target_bytes_);
}

}  // namespace stint
