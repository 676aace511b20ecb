#pragma once

#include <functional>
#include <span>
#include <vector>

#include "stint/comm/transport.hpp"
#include "stint/device/buffer.hpp"

namespace stint {

/// Sums one flat vector per lane in the order of the lane tree, and leaves each rank with its shard
/// of the sum: an ordered reduce-scatter. Lanes are dealt to the ranks in contiguous ranges.
///
/// In a short step only the first `active` lanes take part.
class LaneSum {
 public:
  /// Writes a lane's vector to `into`, which holds old values. It may leave the padding alone.
  using Lane = std::function<void(int64_t lane, std::span<float> into)>;

  /// `transport` must outlive this.
  LaneSum(Transport& transport, int64_t lanes, const Sharding& sharding);

  Range own_lanes() const { return deal(lanes_, transport_.size(), transport_.rank()); }

  /// Runs this rank's active lanes in order, and sums the whole subtrees among them.
  void sum_own_lanes(int64_t active, const Lane& lane);
  /// Collective. Exchanges those sums and finishes the tree. The result is this rank's shard, valid
  /// until the next call of either method. `active` must be 1 or more.
  std::span<float> reduce_scatter(int64_t active);

 private:
  /// A subtree that one rank sums, and where this rank finds its own shard of that sum.
  struct Part {
    Range node;
    int owner;
    std::span<float> shard;
  };

  void sum_subtree(Range node, int64_t active, size_t slot, const Lane& lane);
  std::span<float> finish_tree(Range node, int64_t active, size_t& next_part);
  std::span<float> shard_of(size_t slot, int rank) const;

  Transport& transport_;
  int64_t lanes_;
  Sharding sharding_;
  std::vector<Range> own_nodes_;
  /// Full-length vectors: one per own node, then a stack for sums in progress.
  std::vector<Buffer<float>> slots_;
  Buffer<float> received_;
  std::vector<Part> parts_;
};

}  // namespace stint
