#pragma once

#include <algorithm>
#include <cstdint>

namespace stint {

/// The integers from `begin` up to, but not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  bool operator==(const Range&) const = default;
};

inline Range intersect(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

inline int64_t divide_up(int64_t count, int64_t by) {
  return (count / by) + (count % by != 0 ? 1 : 0);
}

/// Deals `count` items to `parts` contiguous ranges. The first ranges take the remainder.
inline Range deal(int64_t count, int64_t parts, int64_t part) {
  const auto start = [&](int64_t p) { return (p * (count / parts)) + std::min(p, count % parts); };
  return {start(part), start(part + 1)};
}

}  // namespace stint
