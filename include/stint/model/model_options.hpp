#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "stint/base/json.hpp"

namespace stint {

inline constexpr int64_t kWidest = int64_t{1} << 24U;
inline constexpr int64_t kMostLayers = 1000;

/// Reads the keys of `--model-config`. A bad value throws InputError, naming the key.
class ModelOptions {
 public:
  explicit ModelOptions(const std::string& json) : given_(parse_json(json)) {}

  /// A list of layer widths, which may be empty. A single number is a list of one.
  std::vector<int64_t> widths(const std::string& key, const std::vector<int64_t>& fallback);
  int64_t count(const std::string& key, int64_t fallback, int64_t most = kWidest);
  /// At least 0, and below 1.
  double rate(const std::string& key, double fallback);

  /// Every key that was read, with its value. Throws if a key was given that nothing read.
  std::string resolved() const;

 private:
  Json given_;
  Json read_ = Json::object();
};

}  // namespace stint
