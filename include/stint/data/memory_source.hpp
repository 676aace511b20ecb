#pragma once

#include <vector>

#include "stint/comm/node_memory.hpp"
#include "stint/comm/world.hpp"
#include "stint/data/column.hpp"

namespace stint {

/// Shards, read whole into memory that the ranks of a node share.
class MemorySource final : public Source {
 public:
  /// Collective. The ranks of each node divide the reading between them.
  MemorySource(const World& world, const Column& inputs, const Column& targets,
               const SourceInfo& info, const Poll& poll);

  const SourceInfo& info() const override { return info_; }
  void read(int64_t row, std::span<std::byte> input, std::span<std::byte> target) const override;
  StoredSample open(int64_t row) const override;

  /// A hash of each shard's values.
  const std::vector<uint64_t>& digests() const { return digests_; }

 private:
  std::span<std::byte> input_rows(Range rows) const;
  std::span<std::byte> target_rows(Range rows) const;
  void check_nodes_agree(const World& world, const ShardIndex& index) const;

  SourceInfo info_;
  int64_t input_bytes_;
  int64_t target_bytes_;
  NodeMemory memory_;
  std::vector<uint64_t> digests_;
};

}  // namespace stint
