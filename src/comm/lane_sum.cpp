#include "stint/comm/lane_sum.hpp"

#include <algorithm>
#include <bit>

#include "stint/comm/lane_tree.hpp"
#include "stint/device/kernels.hpp"

namespace stint {

LaneSum::LaneSum(Transport& transport, int64_t lanes, const Sharding& sharding)
    : transport_(transport),
      lanes_(lanes),
      sharding_(sharding),
      own_nodes_(lane_tree::cover(lanes, own_lanes())) {
  for (size_t slot = 0; slot < own_nodes_.size(); ++slot) {
    const size_t height = std::bit_width(static_cast<uint64_t>(own_nodes_[slot].size() - 1));
    while (slots_.size() <= slot + height) slots_.emplace_back(sharding.padded_size());
  }
  for (int owner = 0; owner < transport.size(); ++owner) {
    for (const Range node : lane_tree::cover(lanes, deal(lanes, transport.size(), owner))) {
      parts_.push_back({node, owner, {}});
    }
  }
  const auto foreign = static_cast<int64_t>(parts_.size() - own_nodes_.size());
  received_ = Buffer<float>(foreign * sharding.shard_size());
  size_t own = 0;
  std::span<float> free = received_.span();
  for (Part& part : parts_) {
    if (part.owner == transport.rank()) {
      part.shard = shard_of(own++, part.owner);
    } else {
      part.shard = free.first(sharding.shard_size());
      free = free.subspan(sharding.shard_size());
    }
  }
}

void LaneSum::sum_own_lanes(int64_t active, const Lane& lane) {
  for (size_t slot = 0; slot < own_nodes_.size() && own_nodes_[slot].begin < active; ++slot) {
    sum_subtree(own_nodes_[slot], active, slot, lane);
  }
}

void LaneSum::sum_subtree(Range node, int64_t active, size_t slot, const Lane& lane) {
  const std::span<float> sum = slots_[slot].span();
  if (node.size() == 1) return lane(node.begin, sum);
  const auto [left, right] = lane_tree::children(node);
  sum_subtree(left, active, slot, lane);
  if (right.begin >= active) return;
  sum_subtree(right, active, slot + 1, lane);
  kernels::add(sum, slots_[slot + 1].span(), sum);
}

std::span<float> LaneSum::reduce_scatter(int64_t active) {
  const int rank = transport_.rank();
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  // Each rank starts with its next neighbour, so that all do not write to rank 0 at once.
  for (int distance = 1; distance < transport_.size(); ++distance) {
    const int peer = (rank + distance) % transport_.size();
    for (size_t slot = 0; slot < own_nodes_.size() && own_nodes_[slot].begin < active; ++slot) {
      sends.push_back({peer, shard_of(slot, peer)});
    }
  }
  for (const Part& part : parts_) {
    if (part.owner != rank && part.node.begin < active)
      receives.push_back({part.owner, part.shard});
  }
  transport_.exchange(sends, receives);
  size_t next_part = 0;
  return finish_tree({0, lanes_}, active, next_part);
}

std::span<float> LaneSum::finish_tree(Range node, int64_t active, size_t& next_part) {
  if (parts_[next_part].node == node) return parts_[next_part++].shard;
  const auto [left, right] = lane_tree::children(node);
  const std::span<float> sum = finish_tree(left, active, next_part);
  if (right.begin < active) kernels::add(sum, finish_tree(right, active, next_part), sum);
  return sum;
}

std::span<float> LaneSum::shard_of(size_t slot, int rank) const {
  return slots_[slot].span().subspan(sharding_.shard(rank).begin, sharding_.shard_size());
}

}  // namespace stint
