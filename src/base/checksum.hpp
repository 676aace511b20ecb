#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace stint {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// A running XXH3-128 hash. It detects damage; it does not resist forgery.
class Checksum {
 public:
  Checksum();

  void add(Bytes bytes);
  /// 32 hexadecimal digits, as `xxh128sum` prints them.
  std::string hex() const;
  /// The first half of that, as a number.
  uint64_t short_form() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::string checksum_of(Bytes bytes);

}  // namespace stint
