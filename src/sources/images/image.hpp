#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/checksum.hpp"
#include "base/scratch.hpp"
#include "data/stored_sample.hpp"
#include "stint/base/error.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

inline constexpr int64_t kMostPixels = int64_t{1} << 27U;
inline constexpr int64_t kMostImageBytes = int64_t{512} << 20U;

inline constexpr std::array<std::string_view, 16> kImageExtensions{
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp",  "gif",
    "tif", "tiff", "ppm", "pgm",  "pbm", "jp2",  "heic", "avif"};

/// Rows of pixels, each with its channels side by side: bytes, or floats for a deeper picture.
class Image {
 public:
  /// The pixels are left unset. `white` is 255 for bytes, 65535 for 16 bits, and 1 for numbers that
  /// have no range. Throws BadSample for a size past the limit, before it allocates.
  Image(int64_t height, int64_t width, int64_t channels = 3, float white = 255);

  int64_t height() const { return spec_.shape[0]; }
  int64_t width() const { return spec_.shape[1]; }
  int64_t channels() const { return spec_.shape[2]; }
  const TensorSpec& spec() const { return spec_; }
  float white() const { return white_; }

  std::span<std::byte> bytes() const { return bytes_.span(); }
  uint8_t* row(int64_t y) const {
    return reinterpret_cast<uint8_t*>(bytes_.data()) + (y * width() * channels());
  }
  float* floats() const { return reinterpret_cast<float*>(bytes_.data()); }
  float value(int64_t index) const {
    return spec_.dtype == DType::kUInt8 ? static_cast<float>(row(0)[index]) : floats()[index];
  }

  /// Whether compression has changed its values.
  bool is_lossy = false;

 private:
  TensorSpec spec_;
  float white_;
  Scratch<std::byte> bytes_;
};

enum class Pixels {
  /// As Pillow's `convert("RGB")` gives them, but at their full depth.
  kRgb,
  /// For targets: grey stays one channel, and so do the indices into a palette.
  kAsStored,
};

/// Decodes an image, which is known by its first bytes. Alpha is dropped, and colour profiles and
/// EXIF orientation are ignored. Throws BadSample.
Image decode_image(Bytes encoded, Pixels pixels = Pixels::kRgb);

/// Also true for formats that are not read, so that those are reported instead of passed over.
bool has_image_extension(std::string_view name);

/// Returns the number of pixels, or throws BadSample if that is past the limit.
int64_t check_image_size(int64_t height, int64_t width);

Image decode_jpeg(Bytes encoded, Pixels pixels);
Image decode_png(Bytes encoded, Pixels pixels);
/// BMP, GIF, PNM and TIFF.
Image decode_rare_format(Bytes encoded, Pixels pixels);

}  // namespace stint
