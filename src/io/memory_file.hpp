#pragma once

#include <algorithm>
#include <vector>

#include "io/file_system.hpp"
#include "stint/base/error.hpp"

namespace stint {

/// Bytes in memory, for code that reads files.
class MemoryFile final : public ReadableFile {
 public:
  explicit MemoryFile(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  int64_t size() const override { return std::ssize(bytes_); }
  void read(int64_t offset, std::span<std::byte> into) const override {
    if (offset < 0 || offset > size() - std::ssize(into)) throw Error("a read goes past the end");
    std::copy_n(bytes_.begin() + offset, into.size(), into.begin());
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace stint
