#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stint {

enum class DType { kUInt8, kInt64, kFloat32, kBool, kInt32 };

int64_t size_of(DType dtype);
std::string_view name_of(DType dtype);

using Shape = std::vector<int64_t>;

/// Throws Error if the product does not fit in 2^56, which leaves room to multiply by a type's
/// size.
int64_t element_count(const Shape& shape);
/// "(28, 28)"
std::string shape_text(const Shape& shape);

struct TensorSpec {
  DType dtype = DType::kFloat32;
  Shape shape;

  int64_t bytes() const { return element_count(shape) * size_of(dtype); }
  /// "uint8 (28, 28)"
  std::string text() const;
  bool operator==(const TensorSpec&) const = default;
};

}  // namespace stint
