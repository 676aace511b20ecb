#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stint/comm/node_memory.hpp"
#include "stint/comm/world.hpp"
#include "stint/data/shard_index.hpp"
#include "stint/data/source.hpp"

namespace stint {

/// The types and shapes in which the shards' rows reach the model. `classes` is left 0.
SourceInfo describe_rows(const ShardIndex& index, TargetKind kind);

/// HDF5 shards, read whole into memory that the ranks of a node share.
class MemorySource final : public Source {
 public:
  /// Collective. The ranks of each node divide the shards between them. Labels must be below
  /// `class_limit`. `poll` is called between reads, and may throw.
  MemorySource(const World& world, const ShardIndex& index, const SourceInfo& rows,
               int64_t class_limit, const std::function<void()>& poll);

  const SourceInfo& info() const override { return info_; }
  void read(int64_t row, std::span<std::byte> input, std::span<std::byte> target) const override;

  /// A hash of each shard's values.
  const std::vector<uint64_t>& digests() const { return digests_; }

 private:
  std::span<std::byte> inputs(Range rows) const;
  std::span<std::byte> targets(Range rows) const;
  /// Returns the largest label + 1.
  int64_t load_shard(const ShardIndex& index, const Shard& shard, int64_t class_limit,
                     const std::function<void()>& poll);
  void check_nodes_agree(const World& world, const ShardIndex& index) const;

  SourceInfo info_;
  int64_t input_bytes_;
  int64_t target_bytes_;
  NodeMemory memory_;
  std::vector<uint64_t> digests_;
};

}  // namespace stint
