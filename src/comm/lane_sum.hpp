#pragma once

#include <functional>
#include <span>
#include <vector>

#include "comm/transport.hpp"

namespace stint {

/// Called when a flat vector is final from element `first` to its end.
using Ready = std::function<void(int64_t first)>;

struct LaneSumOptions {
  /// Leaves the sum over the ranks to the library, so that its bits depend on the rank count.
  bool native = false;
  /// Starts buckets during a rank's last lane. No lane may then use the transport itself.
  bool overlap = true;
};

/// Sums one flat vector per lane in the order of the lane tree, and leaves each rank with its shard
/// of the sum: an ordered reduce-scatter. Lanes are dealt to the ranks in contiguous ranges. Every
/// rank starts every bucket, from the last to the first, whether it has lanes or not.
///
/// In a short step only the first `active` lanes take part, and they are 1 or more.
class LaneSum {
 public:
  /// Writes a lane's vector to `into`, which holds old values. It may leave the padding alone, and
  /// may tell `ready` how far it has come, unless that is empty.
  using Lane = std::function<void(int64_t lane, std::span<float> into, const Ready& ready)>;

  /// `transport` must outlive this.
  LaneSum(Transport& transport, int64_t lanes, const Sharding& sharding,
          LaneSumOptions options = {});

  Range own_lanes() const { return deal(lanes_, transport_.size(), transport_.rank()); }

  /// Collective. Makes a full step's exchange, so that the transport takes all the memory it needs.
  void connect();

  /// Runs this rank's active lanes in order. Call `reduce_scatter` next, even if one throws.
  void sum_own_lanes(int64_t active, const Lane& lane);
  /// Collective. Returns a flat vector in which this rank's shard holds the sum, until the next
  /// call of either method.
  std::span<float> reduce_scatter();

  const std::vector<Buffer<float>>& gradients() const { return slots_; }
  /// A flat vector that is free between steps.
  std::span<float> scratch() const { return slots_[0].span(); }

 private:
  /// A subtree that one rank sums.
  struct Part {
    Range node;
    int owner;
    /// Among the slots if it is this rank's own, and else among the received shards.
    int64_t place;
  };

  /// Runs a lane into a slot, or with no lane adds the next slot to it.
  struct Move {
    int64_t slot;
    std::optional<int64_t> lane = std::nullopt;
  };

  void plan_subtree(Range node, int64_t slot);
  void add_slots(std::span<const Move> moves, Range elements) const;
  void start_buckets(int64_t first_ready);
  void start_exchange(int64_t bucket);
  float* plan_tree(Range node, int64_t bucket, size_t& next_part,
                   std::vector<kernels::Sum>& sums) const;
  /// This rank's piece of a part's sum.
  std::span<float> piece_of(const Part& part, int64_t bucket) const;

  Transport& transport_;
  Device& device_;
  int64_t lanes_;
  Sharding sharding_;
  LaneSumOptions options_;
  std::vector<Range> own_nodes_;
  /// Full-length vectors: one per own node, then a stack for sums in progress.
  std::vector<Buffer<float>> slots_;
  Buffer<float> received_;
  std::vector<Part> parts_;

  /// The state of the current step.
  int64_t active_ = 0;
  int64_t active_nodes_ = 0;
  int64_t buckets_left_ = 0;
  std::vector<Move> moves_;
  /// The moves after the last lane, which are made bucket by bucket.
  std::span<const Move> tail_;
};

}  // namespace stint
