#pragma once

#include <memory>
#include <vector>

#include "comm/node_memory.hpp"
#include "comm/world.hpp"
#include "sources/common/open_files.hpp"
#include "sources/images/image.hpp"
#include "sources/images/image_index.hpp"

namespace stint {

/// Images, read and decoded as they are asked for, as uint8 (height, width, 3). The schema has the
/// size of the first. One that does not decode throws BadSample.
class ImageSource final : public LabelledSource {
 public:
  /// Collective. Compressed TARs are unpacked into memory that the ranks of a node share, which
  /// must be within `memory_budget`.
  ImageSource(const World& world, ImageIndex index, Targets targets, int64_t memory_budget,
              const Poll& poll);

  void read(int64_t row, FieldBuffers into) const override;
  StoredSample open(int64_t row) const override;
  std::string name_of(int64_t row) const override { return index_.name_of(row); }

  const ImageIndex& index() const { return index_; }
  int64_t memory_bytes() const { return unpacked_at_.back(); }

 private:
  void unpack(const World& world, const Poll& poll);
  std::span<std::byte> unpacked(const ImageStore& store) const;
  Image decode(int64_t row) const;
  Shape first_shape() const;

  ImageIndex index_;
  /// Where each store begins in `memory_`, and then the end.
  std::vector<int64_t> unpacked_at_{0};
  std::unique_ptr<NodeMemory> memory_;
  mutable OpenFiles<ReadableFile> archives_;
};

}  // namespace stint
