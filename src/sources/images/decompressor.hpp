#pragma once

#include <memory>
#include <optional>

#include "io/file_system.hpp"

struct archive;

namespace stint {

/// Reads what a gzip, bzip2, xz or zstd file holds, piece by piece.
class Decompressor {
 public:
  /// Null if the file is not compressed.
  static std::unique_ptr<Decompressor> open(const Path& path);

  /// Valid until the next call. Empty at the end, and nothing if the file is damaged.
  std::optional<Bytes> next();

 private:
  explicit Decompressor(Path path);
  bool gzip_checksum_holds() const;

  Path path_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  /// Of the pieces so far, as gzip counts them.
  uint32_t crc_ = 0;
  uint32_t size_ = 0;
};

}  // namespace stint
