#pragma once

#include <c10/core/ScalarType.h>

#include <array>

#include "stint/base/tensor_spec.hpp"

namespace stint {

inline c10::ScalarType scalar_type_of(DType dtype) {
  return std::array{c10::kByte, c10::kLong, c10::kFloat, c10::kBool, c10::kInt}.at(
      static_cast<size_t>(dtype));
}

/// The type in which Stint stores it, which may be wider or narrower.
inline DType stored_type_of(c10::ScalarType type) {
  if (c10::isFloatingType(type)) return DType::kFloat32;
  if (type == c10::kBool) return DType::kBool;
  return type == c10::kByte ? DType::kUInt8 : DType::kInt64;
}

}  // namespace stint
