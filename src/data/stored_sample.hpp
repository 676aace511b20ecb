#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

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

/// One field of a sample before its transforms, which read only what they need of it.
struct StoredField {
  /// Pictures may differ from the schema in size and in depth.
  TensorSpec spec;
  ReadPart read;
  /// For those, the value that is white. Else 0.
  float white = 0;
};

using StoredSample = std::vector<StoredField>;

/// Bytes that were read but do not decode. A run may be allowed to skip some.
class BadSample : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace stint
