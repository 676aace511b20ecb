#include "comm/lane_sum.hpp"

#include <algorithm>
#include <bit>

#include "comm/lane_tree.hpp"

namespace stint {
namespace {

void run_sums(Device& device, std::span<const kernels::Sum> sums, int64_t size) {
  while (!sums.empty()) {
    kernels::OrderedSums kernel{};
    kernel.count = static_cast<int>(std::min<size_t>(sums.size(), kernels::OrderedSums::kMost));
    kernel.size = size;
    std::ranges::copy(sums.first(kernel.count), kernel.sums.begin());
    device.run(kernel);
    sums = sums.subspan(kernel.count);
  }
}

}  // namespace

LaneSum::LaneSum(Transport& transport, int64_t lanes, const Sharding& sharding,
                 LaneSumOptions options)
    : transport_(transport),
      device_(transport.device()),
      lanes_(lanes),
      sharding_(sharding),
      options_(options),
      own_nodes_(lane_tree::cover(lanes, own_lanes())) {
  size_t slots = 1;
  for (size_t slot = 0; slot < own_nodes_.size(); ++slot) {
    const size_t height = std::bit_width(static_cast<uint64_t>(own_nodes_[slot].size() - 1));
    slots = std::max(slots, slot + height + 1);
  }
  while (slots_.size() < slots) slots_.push_back(device_.buffer<float>(sharding.padded_size()));
  if (options.native) return;
  int64_t own = 0;
  int64_t foreign = 0;
  for (int owner = 0; owner < transport.size(); ++owner) {
    for (const Range node : lane_tree::cover(lanes, deal(lanes, transport.size(), owner)))
      parts_.push_back({node, owner, owner == transport.rank() ? own++ : foreign++});
  }
  received_ = device_.buffer<float>(foreign * sharding.shard_size());
}

void LaneSum::connect() {
  active_ = lanes_;
  active_nodes_ = std::ssize(own_nodes_);
  buckets_left_ = sharding_.buckets();
  start_buckets(0);
  transport_.finish();
}

// A rank walks its part of the lane tree depth first, on a stack of gradient buffers. For lanes 0
// to 3:
//
//   move   lane 0   lane 1   add    lane 2   lane 3 | add    add
//   slot 2                                   3      |
//   slot 1          1               2        2      | 2+3
//   slot 0 0        0        0+1    0+1      0+1    | 0+1    (0+1)+(2+3)
//
// The additions after the last lane are the tail. They are made bucket by bucket, as soon as that
// lane's backward pass has written a bucket, so that it can leave at once.
void LaneSum::sum_own_lanes(int64_t active, const Lane& lane) {
  active_ = active;
  active_nodes_ =
      std::ranges::count_if(own_nodes_, [&](Range node) { return node.begin < active; });
  buckets_left_ = sharding_.buckets();
  moves_.clear();
  for (int64_t slot = 0; slot < active_nodes_; ++slot) plan_subtree(own_nodes_[slot], slot);
  if (options_.native) {
    if (active_nodes_ == 0) device_.zero(slots_[0].span());
    for (int64_t slot = active_nodes_ - 2; slot >= 0; --slot) moves_.push_back({slot});
  }
  const auto runs_lane = [](const Move& move) { return move.lane.has_value(); };
  tail_ = {std::find_if(moves_.rbegin(), moves_.rend(), runs_lane).base(), moves_.end()};

  Ready ready;
  if (options_.overlap && sharding_.buckets() > 1)
    ready = [this](int64_t first) { start_buckets(first); };
  const std::span<const Move> head(moves_.data(), moves_.size() - tail_.size());
  for (const Move& move : head) {
    if (move.lane) {
      lane(*move.lane, slots_[move.slot].span(), &move == &head.back() ? ready : Ready());
    } else {
      add_slots({&move, 1}, {0, sharding_.padded_size()});
    }
  }
}

void LaneSum::plan_subtree(Range node, int64_t slot) {
  if (node.size() == 1) return moves_.push_back({slot, node.begin});
  const auto [left, right] = lane_tree::children(node);
  plan_subtree(left, slot);
  if (right.begin >= active_) return;
  plan_subtree(right, slot + 1);
  moves_.push_back({slot});
}

void LaneSum::add_slots(std::span<const Move> moves, Range elements) const {
  std::vector<kernels::Sum> sums;
  for (const Move& move : moves) {
    float* sum = slots_[move.slot].data() + elements.begin;
    sums.push_back({sum, slots_[move.slot + 1].data() + elements.begin, sum});
  }
  run_sums(device_, sums, elements.size());
}

void LaneSum::start_buckets(int64_t first_ready) {
  while (buckets_left_ > 0 && sharding_.bucket(buckets_left_ - 1).begin >= first_ready) {
    const int64_t bucket = --buckets_left_;
    add_slots(tail_, sharding_.bucket(bucket));
    if (options_.native) {
      transport_.start_reduce_scatter(part_of(slots_[0].span(), sharding_.bucket(bucket)));
    } else {
      start_exchange(bucket);
    }
  }
}

void LaneSum::start_exchange(int64_t bucket) {
  const int rank = transport_.rank();
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  // Each rank starts with its next neighbour, so that all do not write to rank 0 at once.
  for (int distance = 1; distance < transport_.size(); ++distance) {
    const int peer = (rank + distance) % transport_.size();
    for (int64_t slot = 0; slot < active_nodes_; ++slot)
      sends.push_back({peer, part_of(slots_[slot].span(), sharding_.piece(bucket, peer))});
  }
  for (const Part& part : parts_) {
    if (part.owner != rank && part.node.begin < active_)
      receives.push_back({part.owner, piece_of(part, bucket)});
  }
  transport_.start_exchange(sends, receives);
}

std::span<float> LaneSum::reduce_scatter() {
  start_buckets(0);
  transport_.finish();
  for (int64_t bucket = 0; bucket < sharding_.buckets() && !options_.native; ++bucket) {
    const std::span<float> result =
        part_of(slots_[0].span(), sharding_.piece(bucket, transport_.rank()));
    std::vector<kernels::Sum> sums;
    size_t next_part = 0;
    const float* root = plan_tree({0, lanes_}, bucket, next_part, sums);
    if (!sums.empty()) {
      sums.back().to = result.data();
      run_sums(device_, sums, std::ssize(result));
    } else if (root != result.data()) {
      device_.copy(std::span(root, result.size()), result);
    }
  }
  return slots_[0].span();
}

float* LaneSum::plan_tree(Range node, int64_t bucket, size_t& next_part,
                          std::vector<kernels::Sum>& sums) const {
  if (parts_[next_part].node == node) return piece_of(parts_[next_part++], bucket).data();
  const auto [left, right] = lane_tree::children(node);
  float* sum = plan_tree(left, bucket, next_part, sums);
  if (right.begin < active_) {
    const float* other = plan_tree(right, bucket, next_part, sums);
    sums.push_back({sum, other, sum});
  }
  return sum;
}

std::span<float> LaneSum::piece_of(const Part& part, int64_t bucket) const {
  if (part.owner == transport_.rank())
    return part_of(slots_[part.place].span(), sharding_.piece(bucket, part.owner));
  return part_of(received_.span().subspan(part.place * sharding_.shard_size()),
                 sharding_.in_shard(bucket));
}

}  // namespace stint
