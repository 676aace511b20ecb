#pragma once

#include <memory>
#include <optional>

#include "io/file_system.hpp"

namespace stint {

/// Reads what a gzip, bzip2, xz or zstd file holds, piece by piece.
class Decompressor {
 public:
  /// Null if the file is not compressed.
  static std::unique_ptr<Decompressor> open(const Path& path);

  virtual ~Decompressor() = default;

  /// Valid until the next call. Empty at the end, and nothing if the file is damaged.
  virtual std::optional<Bytes> next() = 0;
};

}  // namespace stint
