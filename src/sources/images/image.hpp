#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <array>
#include "base/checksum.hpp"
#include "base/scratch.hpp"
#include "data/stored_sample.hpp"
#include "stint/base/error.hpp"

namespace stint {

inline constexpr int64_t kMostPixels = int64_t{1} << 27U;
inline constexpr int64_t kMostImageBytes = int64_t{512} << 20U;

inline constexpr std::array<std::string_view, 16> kImageExtensions{
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp",  "gif",
    "tif", "tiff", "ppm", "pgm",  "pbm", "jp2",  "heic", "avif"};

/// Rows of RGB pixels.
class Image {
 public:
  /// The pixels are left unset. Throws BadSample for a size past the limit, before it allocates.
  Image(int64_t height, int64_t width);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  std::span<uint8_t> pixels() const { return pixels_.span(); }
  uint8_t* row(int64_t y) const { return pixels_.data() + (y * width_ * 3); }

 private:
  int64_t height_;
  int64_t width_;
  Scratch<uint8_t> pixels_;
};

/// Decodes JPEG, PNG or WebP, known by its first bytes, as Pillow's `convert("RGB")` does: alpha is
/// dropped, and colour profiles and EXIF orientation are ignored. Throws BadSample.
Image decode_image(Bytes encoded);

/// Also true for formats that are not read, so that those are reported instead of passed over.
bool has_image_extension(std::string_view name);

Image decode_jpeg(Bytes encoded);
Image decode_png(Bytes encoded);

}  // namespace stint
