#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace stint {

inline constexpr int64_t kWidest = int64_t{1} << 24U;
inline constexpr int64_t kMostLayers = 1000;

/// Reads the keys of `--model-config`. A bad value throws InputError, naming the key.
class ModelOptions {
 public:
  explicit ModelOptions(std::string json) : given_(std::move(json)) {}

  /// A list of layer widths, which may be empty. A single number is a list of one.
  std::vector<int64_t> widths(const std::string& key, const std::vector<int64_t>& fallback);
  int64_t count(const std::string& key, int64_t fallback, int64_t most = kWidest);
  /// At least 0, and below 1.
  double rate(const std::string& key, double fallback);
  double number(const std::string& key, double fallback);
  std::string text(const std::string& key, const std::string& fallback);

  /// Every key that was read, with its value. Throws if a key was given that nothing read.
  std::string resolved() const;

 private:
  /// JSON objects, kept as text so that programs need no JSON library.
  std::string given_;
  std::string read_ = "{}";
};

}  // namespace stint
