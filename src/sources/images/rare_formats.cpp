#include <FreeImage.h>
#include <tiffio.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>

#include "data/stored_sample.hpp"
#include "device/cpu.hpp"
#include "sources/common/little_endian.hpp"
#include "sources/images/image.hpp"

namespace stint {
namespace {

using Bitmap = std::unique_ptr<FIBITMAP, decltype(&FreeImage_Unload)>;

/// An image's bytes, as the library reads them. Some of its decoders make up what a file lacks, so
/// this notes a read past the end.
struct EncodedFile {
  Bytes bytes;
  int64_t at = 0;
  bool is_cut_short = false;

  static unsigned read(void* into, unsigned size, unsigned count, fi_handle handle) {
    auto& file = *static_cast<EncodedFile*>(handle);
    const int64_t left = std::max<int64_t>(0, std::ssize(file.bytes) - file.at);
    const int64_t items = size == 0 ? 0 : std::min<int64_t>(count, left / size);
    file.is_cut_short |= size > 0 && items < count;
    if (items > 0) std::memcpy(into, &file.bytes[file.at], items * size);
    file.at += items * size;
    return static_cast<unsigned>(items);
  }

  static int seek(fi_handle handle, long offset, int origin) {
    auto& file = *static_cast<EncodedFile*>(handle);
    const int64_t base =
        origin == SEEK_SET ? 0 : (origin == SEEK_CUR ? file.at : std::ssize(file.bytes));
    if (base + offset < 0) return -1;
    file.at = base + offset;
    return 0;
  }

  static long tell(fi_handle handle) { return static_cast<EncodedFile*>(handle)->at; }
};

Bitmap load_bitmap(Bytes encoded) {
  // Or libtiff prints a line for each of the many tags that FreeImage asks for in vain.
  [[maybe_unused]] static const bool is_quiet =
      (TIFFSetWarningHandler(nullptr), TIFFSetErrorHandler(nullptr), true);
  FreeImageIO io{EncodedFile::read, nullptr, EncodedFile::seek, EncodedFile::tell};
  EncodedFile file{encoded};
  const FREE_IMAGE_FORMAT format = FreeImage_GetFileTypeFromHandle(&io, &file);
  constexpr std::array kFormats{FIF_BMP,    FIF_GIF, FIF_PBM,    FIF_PBMRAW, FIF_PGM,
                                FIF_PGMRAW, FIF_PPM, FIF_PPMRAW, FIF_TIFF};
  if (std::ranges::count(kFormats, format) == 0)
    throw BadSample("it is not a JPEG, PNG, WebP, BMP, GIF, PNM or TIFF");
  const auto load = [&](int flags) {
    file = {encoded};
    Bitmap bitmap(FreeImage_LoadFromHandle(format, &io, &file, flags), FreeImage_Unload);
    if (bitmap && !file.is_cut_short) return bitmap;
    throw BadSample(std::string("the ") + FreeImage_GetFormatFromFIF(format) +
                    " is damaged, cut short, or of a kind that is not read");
  };
  if (format == FIF_GIF && encoded.size() >= 10) {
    check_image_size(little_endian<uint16_t>(encoded, 8), little_endian<uint16_t>(encoded, 6));
  } else {
    const Bitmap header = load(FIF_LOAD_NOPIXELS);
    check_image_size(FreeImage_GetHeight(header.get()), FreeImage_GetWidth(header.get()));
  }
  return load(0);
}

/// The library's rows run from the bottom up. `places` has each channel's place in its pixel.
template <typename Stored>
Image copy_pixels(FIBITMAP* bitmap, std::vector<int> places, Pixels pixels, float white) {
  const int64_t step = FreeImage_GetBPP(bitmap) / 8 / sizeof(Stored);
  if (pixels == Pixels::kRgb) places.resize(3, places.front());
  Image image(FreeImage_GetHeight(bitmap), FreeImage_GetWidth(bitmap), std::ssize(places), white);
  int64_t next = 0;
  for (int64_t y = image.height() - 1; y >= 0; --y) {
    const auto* row =
        reinterpret_cast<const Stored*>(FreeImage_GetScanLine(bitmap, static_cast<int>(y)));
    for (int64_t x = 0; x < image.width(); ++x) {
      for (const int place : places) {
        if constexpr (sizeof(Stored) == 1) {
          image.row(0)[next++] = row[(x * step) + place];
        } else {
          image.floats()[next++] = static_cast<float>(row[(x * step) + place]);
        }
      }
    }
  }
  return image;
}

Image indices_of(FIBITMAP* bitmap) {
  Image image(FreeImage_GetHeight(bitmap), FreeImage_GetWidth(bitmap), 1);
  // A bit that is set is black in a PBM, and in some TIFFs.
  const bool is_inverted = FreeImage_GetColorType(bitmap) == FIC_MINISWHITE;
  const unsigned last = (1U << FreeImage_GetBPP(bitmap)) - 1;
  for (int64_t y = 0; y < image.height(); ++y) {
    for (int64_t x = 0; x < image.width(); ++x) {
      BYTE index = 0;
      FreeImage_GetPixelIndex(bitmap, x, image.height() - 1 - y, &index);
      image.row(y)[x] = is_inverted ? last - index : index;
    }
  }
  return image;
}

}  // namespace

Image decode_rare_format(Bytes encoded, Pixels pixels) {
  const Bitmap bitmap = load_bitmap(encoded);
  FIBITMAP* stored = bitmap.get();
  const FREE_IMAGE_TYPE type = FreeImage_GetImageType(stored);
  if (type == FIT_UINT16) return copy_pixels<uint16_t>(stored, {0}, pixels, 65535);
  if (type == FIT_RGB16 || type == FIT_RGBA16)
    return copy_pixels<uint16_t>(stored, {0, 1, 2}, pixels, 65535);
  if (type == FIT_INT16) return copy_pixels<int16_t>(stored, {0}, pixels, 1);
  if (type == FIT_INT32) return copy_pixels<int32_t>(stored, {0}, pixels, 1);
  if (type == FIT_UINT32) return copy_pixels<uint32_t>(stored, {0}, pixels, 1);
  if (type == FIT_FLOAT || type == FIT_DOUBLE || type == FIT_RGBF || type == FIT_RGBAF) {
    Image image =
        type == FIT_DOUBLE
            ? copy_pixels<double>(stored, {0}, pixels, 1)
            : copy_pixels<float>(stored, type == FIT_FLOAT ? std::vector{0} : std::vector{0, 1, 2},
                                 pixels, 1);
    if (all_finite({image.floats(), image.bytes().size() / sizeof(float)})) return image;
    throw BadSample("it has NaN or infinity");
  }
  if (type == FIT_BITMAP && pixels == Pixels::kAsStored && FreeImage_GetBPP(stored) <= 8)
    return indices_of(stored);
  const Bitmap colours(type == FIT_BITMAP ? FreeImage_ConvertTo24Bits(stored) : nullptr,
                       FreeImage_Unload);
  if (!colours) throw BadSample("its pixels are of a type that is not read");
  return copy_pixels<uint8_t>(colours.get(), {FI_RGBA_RED, FI_RGBA_GREEN, FI_RGBA_BLUE}, pixels,
                              255);
}

}  // namespace stint
