#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "stint/base/keyed_random.hpp"
#include "stint/comm/lane_sum.hpp"
#include "stint/comm/node_memory.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

/// Values of very different sizes, so that the order of addition shows in the bits.
float lane_value(int64_t lane, int64_t element) {
  const uint64_t bits = random_at(lane, element);
  return std::ldexp(static_cast<float>(bits % 2001) - 1000.1F,
                    static_cast<int>((bits >> 32U) % 20));
}

float tree_sum(int64_t begin, int64_t end, int64_t active, int64_t element) {
  if (end - begin == 1) return lane_value(begin, element);
  const int64_t middle = (begin + end) / 2;
  const float left = tree_sum(begin, middle, active, element);
  return middle < active ? left + tree_sum(middle, end, active, element) : left;
}

TEST(LaneSum, GivesTheBitsOfTheOneTreeForAnyLanes) {
  const auto transport = make_mpi_transport(test_world().all());
  std::mt19937 random(3);
  for (int trial = 0; trial < 100; ++trial) {
    const auto lanes = static_cast<int64_t>(1 + (random() % 37));
    const auto elements = static_cast<int64_t>(1 + (random() % 300));
    const Sharding sharding(elements, transport->size());
    const Range shard = sharding.shard(transport->rank());
    LaneSum sum(*transport, lanes, sharding);
    for (const int64_t active : {lanes, static_cast<int64_t>(1 + (random() % lanes)), lanes}) {
      int64_t lanes_run = 0;
      sum.sum_own_lanes(active, [&](int64_t lane, std::span<float> into) {
        EXPECT_EQ(lane, sum.own_lanes().begin + lanes_run++);
        for (int64_t i = 0; i < elements; ++i) into[i] = lane_value(lane, i);
      });
      EXPECT_EQ(lanes_run, intersect(sum.own_lanes(), {0, active}).size());
      const std::span<float> result = sum.reduce_scatter(active);
      std::vector<float> expected;
      for (int64_t i = shard.begin; i < shard.end; ++i) {
        expected.push_back(i < elements ? tree_sum(0, lanes, active, i) : 0);
      }
      EXPECT_EQ(std::vector(result.begin(), result.end()), expected) << active << " of " << lanes;
    }
  }
}

TEST(Transport, AllGatherPutsEachShardInItsPlace) {
  const auto transport = make_mpi_transport(test_world().all());
  std::vector<float> buffer(size_t{3} * transport->size(), -1);
  for (int i = 3 * transport->rank(); i < 3 * (transport->rank() + 1); ++i)
    buffer[i] = static_cast<float>(i);
  transport->all_gather(buffer);
  for (size_t i = 0; i < buffer.size(); ++i) EXPECT_EQ(buffer[i], static_cast<float>(i));
}

TEST(Communicator, OneRanksErrorReachesAllWithItsCode) {
  const Communicator& ranks = test_world().all();
  try {
    ranks.agree([&] {
      if (ranks.rank() == ranks.size() - 1) throw InputError("bad shard");
    });
    ADD_FAILURE() << "nothing was thrown";
  } catch (const AgreedError& error) {
    EXPECT_EQ(error.code(), ExitCode::kBadInput);
    EXPECT_TRUE(std::string(error.what()).starts_with("bad shard"));
  }
}

TEST(NodeMemory, EveryRankSeesWhatTheOthersWrote) {
  const Communicator& node = test_world().node();
  const NodeMemory memory(node, node.size());
  EXPECT_TRUE(memory.shared());
  memory.span()[node.rank()] = static_cast<std::byte>(node.rank() + 1);
  node.barrier();
  for (int rank = 0; rank < node.size(); ++rank)
    EXPECT_EQ(static_cast<int>(memory.span()[rank]), rank + 1);
}

}  // namespace
}  // namespace stint
