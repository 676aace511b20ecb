#pragma once

#include <memory>

#include "comm/node_memory.hpp"
#include "comm/world.hpp"
#include "sources/common/file_watch.hpp"
#include "sources/common/open_files.hpp"
#include "sources/images/image.hpp"
#include "sources/images/image_index.hpp"

namespace stint {

/// Reads and decodes an index's images as they are asked for. Any number of threads may use it at
/// once.
class ImageReader {
 public:
  /// Collective. Compressed TARs are unpacked into memory that the ranks of a node share, which
  /// must be within `memory_budget`.
  ImageReader(const World& world, ImageIndex index, int64_t memory_budget, const Poll& poll);

  /// Throws BadSample for one that does not decode.
  Image decode(int64_t row, Pixels pixels) const;

  /// The same in RGB, as (height, width, 3).
  StoredField open(int64_t row) const;

  const ImageIndex& index() const { return index_; }
  int64_t memory_bytes() const { return unpacked_at_.back(); }

 private:
  void unpack(const World& world, const Poll& poll);
  std::span<std::byte> unpacked(const ImageStore& store) const;

  ImageIndex index_;
  /// Where each store begins in `memory_`, and then the end.
  std::vector<int64_t> unpacked_at_{0};
  std::unique_ptr<NodeMemory> memory_;
  mutable OpenFiles<ReadableFile> archives_;
  mutable FileWatch watch_;
};

}  // namespace stint
