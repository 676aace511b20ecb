#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_system.hpp"

namespace stint {

/// A larger file is no label.
inline constexpr int64_t kMostLabelBytes = 16 << 20;

/// Where an image lies in its archive, and how it is wrapped. It has no padding bytes.
struct ImagePlace {
  /// In a compressed TAR, once that is unpacked.
  int64_t offset = 0;
  int64_t size = 0;
  /// Above 0 if the bytes are an LZ4 block.
  int64_t unpacked_size = 0;
  /// The CRC-16 of the unpacked bytes, or -1.
  int32_t crc = -1;
  /// Above 0 if the bytes are plain RGB pixels.
  uint16_t raw_height = 0;
  uint16_t raw_width = 0;
};

/// The images of one archive or folder, in their order. It is compact, as there may be millions.
class Listing {
 public:
  /// `label` is empty if the archive gives none.
  void add(const ImagePlace& place, std::string_view name, std::string_view label);

  int64_t size() const { return std::ssize(entries_); }
  const ImagePlace& place(int64_t i) const { return entries_[i].place; }
  std::string_view name(int64_t i) const { return &texts_[entries_[i].text_at]; }
  std::string_view label(int64_t i) const { return name(i).data() + name(i).size() + 1; }

  /// For other ranks and later launches.
  std::string encode() const;
  /// Throws Error unless the text is just what `encode` gave.
  static Listing decode(std::string_view text);

  /// Above 0 for a compressed TAR, which cannot be read at an offset.
  int64_t unpacked_bytes = 0;
  /// The images that are also in `FolderRequest::left_out`, and whether that is all. These are not
  /// encoded.
  int64_t overlap = 0;
  bool overlaps_whole = false;

 private:
  struct Entry {
    ImagePlace place;
    size_t text_at = 0;
  };

  std::vector<Entry> entries_;
  /// For each entry a name and a label, each ended by a zero byte.
  std::string texts_;
};

/// Whether any part of the path is one that systems and editors leave behind.
bool is_hidden(std::string_view path);

/// The `label` of a JSON object, as text. Empty if there is none.
std::string label_in_json(std::string_view json);

/// The same for a file with this extension, which is the label itself unless it is JSON.
std::string label_in(std::string_view extension, std::string_view text);

struct FolderRequest {
  const std::vector<Path>& paths;
  /// The images in and below these are passed over, however they are linked to, unless they are
  /// all.
  const std::vector<Path>& left_out;
  /// Whether a `.cls` or `.json` file beside an image is its label.
  bool reads_labels;
};

/// Lists the images in and below the paths in natural order, named relative to `root`.
Listing list_image_files(const Path& root, const FolderRequest& request,
                         const std::function<void()>& poll);

}  // namespace stint
