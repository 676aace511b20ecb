#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/box.hpp"
#include "stint/base/error.hpp"

namespace stint {

/// Fills its second argument with the values of a box.
using ReadPart = std::function<void(const Box&, std::span<std::byte>)>;

/// For an array in memory. It keeps `owner` alive; without one, `values` must outlive it.
inline ReadPart parts_of(const Shape& shape, std::span<const std::byte> values,
                         std::shared_ptr<const void> owner = nullptr) {
  return [whole = Box::whole(shape), values, owner = std::move(owner)](
             const Box& box, std::span<std::byte> into) { copy_overlap(whole, values, box, into); };
}

/// One sample before its transforms, which read only what they need of it.
struct StoredSample {
  /// It may differ from sample to sample. The target's does not.
  Shape input_shape;
  ReadPart input;
  ReadPart target;
};

/// Bytes that were read but do not decode. A run may be allowed to skip some.
class BadSample : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace stint
