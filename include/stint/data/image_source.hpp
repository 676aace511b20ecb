#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stint/comm/node_memory.hpp"
#include "stint/comm/world.hpp"
#include "stint/data/image_index.hpp"
#include "stint/data/open_files.hpp"
#include "stint/formats/image.hpp"

namespace stint {

/// Images, read and decoded as they are asked for, as uint8 (height, width, 3). `info` has the size
/// of the first. One that does not decode throws BadImage.
class ImageSource final : public Source {
 public:
  /// Collective. Compressed TARs are unpacked into memory that the ranks of a node share, which
  /// must be within `memory_budget`.
  ImageSource(const World& world, ImageIndex index, Targets targets, int64_t memory_budget,
              const Poll& poll);

  const SourceInfo& info() const override { return info_; }
  void read(int64_t row, std::span<std::byte> input, std::span<std::byte> target) const override;
  StoredSample open(int64_t row) const override;
  std::string name_of(int64_t row) const override { return index_.name_of(row); }

  const ImageIndex& index() const { return index_; }
  const Targets& targets() const { return targets_; }
  void renumber_classes(const std::vector<std::string>& names) { targets_.renumber(names); }
  int64_t memory_bytes() const { return unpacked_at_.back(); }

 private:
  void unpack(const World& world, const Poll& poll);
  std::span<std::byte> unpacked(const ImageStore& store) const;
  Image decode(int64_t row) const;
  Shape first_shape() const;

  ImageIndex index_;
  Targets targets_;
  SourceInfo info_;
  /// Where each store begins in `memory_`, and then the end.
  std::vector<int64_t> unpacked_at_{0};
  std::unique_ptr<NodeMemory> memory_;
  mutable OpenFiles<ReadableFile> archives_;
};

}  // namespace stint
