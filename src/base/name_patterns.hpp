#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace stint {

/// Whether a glob names the tensor, or a module that holds it: `layer1` names `layer1.0.bn1.bias`.
inline bool names_tensor(const std::string& pattern, const std::string& tensor) {
  return ::fnmatch(pattern.c_str(), tensor.c_str(), 0) == 0 ||
         ::fnmatch((pattern + ".*").c_str(), tensor.c_str(), 0) == 0;
}

inline bool names_tensor(const std::vector<std::string>& patterns, const std::string& tensor) {
  return std::ranges::any_of(
      patterns, [&](const std::string& pattern) { return names_tensor(pattern, tensor); });
}

}  // namespace stint
