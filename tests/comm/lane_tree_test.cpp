#include "comm/lane_tree.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <functional>
#include <random>
#include <string>

namespace stint {
namespace {

/// The sum of a node as text, in which any other order of addition would show.
std::string written_out(Range node) {
  if (node.size() == 1) return std::to_string(node.begin);
  const auto [left, right] = lane_tree::children(node);
  return "(" + written_out(left) + "+" + written_out(right) + ")";
}

TEST(LaneTree, SplitsAtTheMidpoint) { EXPECT_EQ(written_out({0, 5}), "((0+1)+(2+(3+4)))"); }

TEST(LaneTree, AnyRanksCutAnyLanesIntoFewWholeSubtrees) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const auto lanes = static_cast<int64_t>(1 + (random() % (trial % 10 == 0 ? 2000 : 40)));
    const auto ranks = static_cast<int64_t>(1 + (random() % 70));
    std::vector<Range> parts;
    for (int64_t rank = 0; rank < ranks; ++rank) {
      const Range own = deal(lanes, ranks, rank);
      const std::vector<Range> nodes = lane_tree::cover(lanes, own);
      ASSERT_LE(own.size(), divide_up(lanes, ranks));
      ASSERT_LE(nodes.size(), 2 * std::bit_width(static_cast<uint64_t>(own.size())));
      for (const Range node : nodes) ASSERT_TRUE(own.contains(node));
      parts.insert(parts.end(), nodes.begin(), nodes.end());
    }
    // Going down from the root must meet exactly these parts, in order, before any leaf.
    size_t next = 0;
    const std::function<bool(Range)> meets = [&](Range node) {
      if (next < parts.size() && parts[next] == node) return ++next > 0;
      return node.size() > 1 && meets(lane_tree::children(node).first) &&
             meets(lane_tree::children(node).second);
    };
    ASSERT_TRUE(meets({0, lanes}) && next == parts.size())
        << lanes << " lanes, " << ranks << " ranks";
  }
}

}  // namespace
}  // namespace stint
