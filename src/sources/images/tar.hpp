#pragma once

#include <functional>
#include <span>
#include <string>

#include "sources/images/listing.hpp"

namespace stint {

/// The extensions of a WebDataset sample's image and label. An empty one is to be guessed.
struct MemberNames {
  std::string image;
  std::string label;
  /// If so, all pictures are listed and no label is read: some pictures are the targets of others.
  bool has_pairs = false;
};

/// Judges by a file's first 512 bytes.
bool has_tar_signature(std::string_view start);
bool is_compressed_tar(const Path& path);

/// Lists a TAR, which may be compressed. An image's label is the member, anywhere in the TAR, whose
/// name agrees with its own up to the last dot, or else up to the first. Throws
/// InputError, naming the file.
Listing list_tar(const Path& path, const MemberNames& names, const std::function<void()>& poll);

/// Puts each member of a compressed TAR at its offset. `into` has the listing's `unpacked_bytes`.
void unpack_tar(const Path& path, std::span<std::byte> into, const std::function<void()>& poll);

}  // namespace stint
