#include "stint/base/tensor_spec.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "stint/base/error.hpp"

namespace stint {

int64_t size_of(DType dtype) { return std::array{1, 8, 4, 1, 4}.at(static_cast<size_t>(dtype)); }

std::string_view name_of(DType dtype) {
  return std::array{"uint8", "int64", "float32", "bool", "int32"}.at(static_cast<size_t>(dtype));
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
