#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/range.hpp"

/// The one binary tree in which lanes are summed. Its root is the range of all lanes, and each node
/// splits at its midpoint. Floating-point addition depends on order, so this tree, which knows
/// nothing of ranks, is what makes a run's bits independent of the rank count.
namespace stint::lane_tree {

/// A node's children. The node must hold two lanes or more.
inline std::pair<Range, Range> children(Range node) {
  const int64_t middle = node.begin + (node.size() / 2);
  return {{node.begin, middle}, {middle, node.end}};
}

/// The largest nodes that together make up `range`, in order.
std::vector<Range> cover(int64_t lanes, Range range);

}  // namespace stint::lane_tree
