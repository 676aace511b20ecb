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
    if (WebPDecodeRGBInto(data, encoded.size(), image.row(0), image.bytes().size(), 3 * width) !=
        nullptr) {
      WebPBitstreamFeatures features{};
      WebPGetFeatures(data, encoded.size(), &features);
      image.is_lossy = features.format == 1;
      return image;
    }
  }
  throw BadSample("the WebP is damaged or animated");
}

}  // namespace

int64_t check_image_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1 || height > kMostPixels / width) {
    throw BadSample(
        fmt::format("it is {} by {}, and an image may have from 1 to 2^27 pixels", width, height));
  }
  return height * width;
}

Image::Image(int64_t height, int64_t width, int64_t channels, float white)
    : spec_{white == 255 ? DType::kUInt8 : DType::kFloat32, {height, width, channels}},
      white_(white),
      bytes_(check_image_size(height, width) * channels * size_of(spec_.dtype)) {}

Image decode_image(Bytes encoded, Pixels pixels) {
  const std::string_view text(reinterpret_cast<const char*>(encoded.data()), encoded.size());
  if (text.starts_with("\xff\xd8\xff")) return decode_jpeg(encoded, pixels);
  if (text.starts_with("\x89PNG")) return decode_png(encoded, pixels);
  if (text.starts_with("RIFF")) return decode_webp(encoded);
  if (text.starts_with("version https://git-lfs"))
    throw BadSample("it is a Git LFS pointer: run `git lfs pull`");
  if (text.empty()) throw BadSample("it is empty");
  return decode_rare_format(encoded, pixels);
}

bool has_image_extension(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos &&
         std::ranges::count(kImageExtensions, lower_case(name.substr(dot + 1))) > 0;
}

}  // namespace stint
