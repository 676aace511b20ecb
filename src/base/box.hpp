#pragma once

#include <cstddef>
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

}  // namespace stint
