#include "comm/lane_tree.hpp"

namespace stint::lane_tree {
namespace {

void collect(Range node, Range range, std::vector<Range>& nodes) {
  if (intersect(node, range).empty()) return;
  if (range.contains(node)) return nodes.push_back(node);
  const auto [left, right] = children(node);
  collect(left, range, nodes);
  collect(right, range, nodes);
}

}  // namespace

std::vector<Range> cover(int64_t lanes, Range range) {
  std::vector<Range> nodes;
  collect({0, lanes}, range, nodes);
  return nodes;
}

}  // namespace stint::lane_tree
