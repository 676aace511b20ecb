#pragma once

#include <vector>

#include "comm/node_memory.hpp"
#include "comm/world.hpp"
#include "sources/hdf5/column.hpp"

namespace stint {

/// Shards, read whole into memory that the ranks of a node share.
class MemorySource final : public Source {
 public:
  /// Collective. The ranks of each node divide the reading between them.
  MemorySource(const World& world, const Column& inputs, const Column& targets,
               const Schema& schema, const Poll& poll);

  void read(int64_t row, FieldBuffers into) const override;
  StoredSample open(int64_t row) const override;

  /// Hashes of a shard's values: of all, of its inputs, and of its targets.
  std::span<const uint64_t, 3> digests(size_t shard) const {
    return std::span(digests_).subspan(3 * shard).first<3>();
  }

 private:
  std::span<std::byte> input_rows(Range rows) const;
  std::span<std::byte> target_rows(Range rows) const;
  void check_nodes_agree(const World& world, const ShardIndex& index) const;

  int64_t input_bytes_;
  int64_t target_bytes_;
  NodeMemory memory_;
  std::vector<uint64_t> digests_;
};

}  // namespace stint
