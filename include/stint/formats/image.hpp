#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "stint/base/checksum.hpp"
#include "stint/base/error.hpp"
#include "stint/base/scratch.hpp"

namespace stint {

inline constexpr int64_t kMostPixels = int64_t{1} << 27U;
inline constexpr int64_t kMostImageBytes = int64_t{512} << 20U;

/// Bytes that were read but do not decode. A run may be allowed to skip some.
class BadImage : public InputError {
 public:
  using InputError::InputError;
};

/// Rows of RGB pixels.
class Image {
 public:
  /// The pixels are left unset. Throws BadImage for a size past the limit, before it allocates.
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
/// dropped, and colour profiles and EXIF orientation are ignored. Throws BadImage.
Image decode_image(Bytes encoded);

/// Also true for formats that are not read, so that those are reported instead of passed over.
bool has_image_extension(std::string_view name);

}  // namespace stint
