#include "sources/images/image.hpp"

#include <fmt/format.h>
#include <webp/decode.h>

#include <algorithm>

#include "base/text.hpp"

namespace stint {
namespace {

Image decode_webp(Bytes encoded) {
  const auto* data = reinterpret_cast<const uint8_t*>(encoded.data());
  int width = 0;
  int height = 0;
  if (WebPGetInfo(data, encoded.size(), &width, &height) != 0) {
    Image image(height, width);
    if (WebPDecodeRGBInto(data, encoded.size(), image.row(0), image.pixels().size(), 3 * width) !=
        nullptr) {
      return image;
    }
  }
  throw BadSample("the WebP is damaged or animated");
}

int64_t pixel_count(int64_t height, int64_t width) {
  if (height < 1 || width < 1 || height > kMostPixels / width) {
    throw BadSample(
        fmt::format("it is {} by {}, and an image may have from 1 to 2^27 pixels", width, height));
  }
  return height * width;
}

}  // namespace

Image::Image(int64_t height, int64_t width)
    : height_(height), width_(width), pixels_(3 * pixel_count(height, width)) {}

Image decode_image(Bytes encoded) {
  const std::string_view text(reinterpret_cast<const char*>(encoded.data()), encoded.size());
  if (text.starts_with("\xff\xd8\xff")) return decode_jpeg(encoded);
  if (text.starts_with("\x89PNG")) return decode_png(encoded);
  if (text.starts_with("RIFF")) return decode_webp(encoded);
  if (text.starts_with("version https://git-lfs"))
    throw BadSample("it is a Git LFS pointer: run `git lfs pull`");
  throw BadSample(text.empty() ? "it is empty" : "it is not a JPEG, PNG or WebP");
}

bool has_image_extension(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos &&
         std::ranges::count(kImageExtensions, lower_case(name.substr(dot + 1))) > 0;
}

}  // namespace stint
