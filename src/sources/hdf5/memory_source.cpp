#include "sources/hdf5/memory_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/log.hpp"
#include "data/data_identity.hpp"

namespace stint {

MemorySource::MemorySource(const World& world, const Column& inputs, const Column& targets,
                           const Schema& schema, const Poll& poll)
    : Source(inputs.index().rows(), schema),
      input_bytes_(inputs.row_bytes()),
      target_bytes_(targets.row_bytes()),
      memory_(world.node(), size_ * (input_bytes_ + target_bytes_)),
      digests_(3 * inputs.index().shards.size()) {
  if (world.all().any(!memory_.shared() && world.node().size() > 1)) {
    log::warn("the ranks of a node cannot share memory, so each holds its own copy of the data");
  }
  const std::vector<Shard>& shards = inputs.index().shards;
  const size_t own = memory_.shared() ? world.node().rank() : 0;
  const size_t sharers = memory_.shared() ? world.node().size() : 1;
  const auto load = [&](const Column& column, auto place) {
    size_t turn = 0;
    for (const Shard& shard : shards) {
      for (const Range piece :
           reading_pieces(shard.rows.size(), column.chunk_rows(shard), column.row_bytes())) {
        if (turn++ % sharers != own) continue;
        poll();
        column.read(shard, piece,
                    (this->*place)({shard.rows.begin + piece.begin, shard.rows.begin + piece.end}));
      }
    }
  };
  world.all().agree_patiently([&] {
    memory_.check();
    load(inputs, &MemorySource::input_rows);
    load(targets, &MemorySource::target_rows);
  });
  for (size_t i = own; i < shards.size(); i += sharers) {
    Checksum digest;
    digest.add(input_rows(shards[i].rows));
    digests_[(3 * i) + 1] = digest.short_form();
    digest.add(target_rows(shards[i].rows));
    digests_[3 * i] = digest.short_form();
    Checksum of_targets;
    add_as_floats(of_targets, schema.target().dtype, target_rows(shards[i].rows));
    digests_[(3 * i) + 2] = of_targets.short_form();
  }
  world.node().merge_bits(digests_);
  check_nodes_agree(world, inputs.index());
}

/// Each node may read its own copy from a local disk, and one of them may be stale.
void MemorySource::check_nodes_agree(const World& world, const ShardIndex& index) const {
  std::vector<uint64_t> merged = digests_;
  world.all().merge_bits(merged);
  world.all().agree([&] {
    const auto own = std::ranges::mismatch(digests_, merged).in1;
    if (own == digests_.end()) return;
    throw InputError(fmt::format("{} differs between nodes: copy the data again",
                                 index.shards[(own - digests_.begin()) / 3].path.string()));
  });
}

std::span<std::byte> MemorySource::input_rows(Range rows) const {
  return memory_.span().subspan(rows.begin * input_bytes_, rows.size() * input_bytes_);
}

std::span<std::byte> MemorySource::target_rows(Range rows) const {
  return memory_.span().subspan((size_ * input_bytes_) + (rows.begin * target_bytes_),
                                rows.size() * target_bytes_);
}

void MemorySource::read(int64_t row, FieldBuffers into) const {
  copy_to_fields(input_rows({row, row + 1}), target_rows({row, row + 1}), into);
}

StoredSample MemorySource::open(int64_t row) const {
  StoredSample sample;
  Bytes inputs = input_rows({row, row + 1});
  for (const Field& field : schema_.inputs()) {
    sample.push_back({field.spec, parts_of(field.spec.shape, inputs.first(field.spec.bytes()))});
    inputs = inputs.subspan(field.spec.bytes());
  }
  sample.push_back(
      {schema_.target(), parts_of(schema_.target().shape, target_rows({row, row + 1}))});
  return sample;
}

}  // namespace stint
