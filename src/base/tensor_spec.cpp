#include "stint/base/tensor_spec.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "stint/base/error.hpp"

namespace stint {

int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kUInt8:
    case DType::kBool:
      return 1;
    case DType::kInt64:
      return 8;
    case DType::kFloat32:
      return 4;
  }
  throw Error("unknown element type");
}

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::kUInt8:
      return "uint8";
    case DType::kInt64:
      return "int64";
    case DType::kFloat32:
      return "float32";
    case DType::kBool:
      return "bool";
  }
  throw Error("unknown element type");
}

int64_t element_count(const Shape& shape) {
  constexpr int64_t kMost = int64_t{1} << 56U;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > kMost) {
      throw Error(fmt::format("the shape {} is too large", shape_text(shape)));
    }
  }
  return count;
}

std::string shape_text(const Shape& shape) { return fmt::format("({})", fmt::join(shape, ", ")); }

std::string TensorSpec::text() const {
  return fmt::format("{} {}", name_of(dtype), shape_text(shape));
}

}  // namespace stint
