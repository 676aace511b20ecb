#include "base/box.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/range.hpp"

namespace stint {
namespace {

/// `from` and `to` are the boxes' values from `axis` on.
void copy_from_axis(const Box& source, std::span<const std::byte> from, const Box& target,
                    std::span<std::byte> to, size_t axis) {
  const auto extent = [&](const Box& box) {
    return Range{box.start[axis], box.start[axis] + box.size[axis]};
  };
  const Range both = intersect(extent(source), extent(target));
  const size_t from_step = from.size() / source.size[axis];
  const size_t to_step = to.size() / target.size[axis];
  from = from.subspan((both.begin - source.start[axis]) * from_step);
  to = to.subspan((both.begin - target.start[axis]) * to_step);
  const auto same_below = [&](const Shape& a, const Shape& b) {
    return std::ranges::equal(std::span(a).subspan(axis + 1), std::span(b).subspan(axis + 1));
  };
  if (same_below(source.start, target.start) && same_below(source.size, target.size)) {
    std::memcpy(to.data(), from.data(), both.size() * to_step);
    return;
  }
  for (int64_t i = 0; i < both.size(); ++i) {
    copy_from_axis(source, from.subspan(i * from_step, from_step), target,
                   to.subspan(i * to_step, to_step), axis + 1);
  }
}

}  // namespace

void copy_overlap(const Box& source, std::span<const std::byte> from, const Box& target,
                  std::span<std::byte> to) {
  if (to.empty()) return;
  if (source.size.empty()) {
    std::ranges::copy(from, to.begin());
  } else {
    copy_from_axis(source, from, target, to, 0);
  }
}

Box first_tile(const Box& box, const Shape& size) {
  Box tile{box.start, size};
  for (size_t axis = 0; axis < size.size(); ++axis)
    tile.start[axis] -= tile.start[axis] % size[axis];
  return tile;
}

bool next_tile(Box& tile, const Box& box) {
  for (size_t axis = tile.start.size(); axis-- > 0;) {
    tile.start[axis] += tile.size[axis];
    if (tile.start[axis] < box.start[axis] + box.size[axis]) return true;
    tile.start[axis] = box.start[axis] - (box.start[axis] % tile.size[axis]);
  }
  return false;
}

std::optional<Box> overlap_of(const Box& a, const Box& b) {
  Box both = a;
  for (size_t axis = 0; axis < a.size.size(); ++axis) {
    const Range range = intersect({a.start[axis], a.start[axis] + a.size[axis]},
                                  {b.start[axis], b.start[axis] + b.size[axis]});
    if (range.empty()) return std::nullopt;
    std::tie(both.start[axis], both.size[axis]) = std::pair(range.begin, range.size());
  }
  return both;
}

}  // namespace stint
