#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "stint/base/tensor_spec.hpp"

namespace stint {

/// A rectangular part of an array.
struct Box {
  Shape start;
  Shape size;

  static Box whole(const Shape& shape) { return {Shape(shape.size()), shape}; }
};

/// Copies what two boxes have in common. `from` and `to` hold their values, in row-major order.
void copy_overlap(const Box& source, std::span<const std::byte> from, const Box& target,
                  std::span<std::byte> to);

/// The first of the tiles of this size, laid from the origin, that touches the box.
Box first_tile(const Box& box, const Shape& size);
/// Moves `tile` to the next that touches the box. Returns false after the last.
bool next_tile(Box& tile, const Box& box);

/// Nothing if they do not meet.
std::optional<Box> overlap_of(const Box& a, const Box& b);

}  // namespace stint
