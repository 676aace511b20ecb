#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <new>
#include <string>

#include "sources/images/image.hpp"

namespace stint {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(Bytes encoded)
      : left_(encoded),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, leave,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Image decode(Pixels pixels) {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, supply);
      png_read_info(png_, info_);
    });
    const int colours = png_get_color_type(png_, info_) & ~PNG_COLOR_MASK_ALPHA;
    const bool stays_single = pixels == Pixels::kAsStored && colours != PNG_COLOR_TYPE_RGB;
    const bool is_deep = png_get_bit_depth(png_, info_) == 16;
    Image image(png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                stays_single ? 1 : 3, is_deep ? 65535 : 255);
    const int64_t per_row = image.width() * image.channels();
    const Scratch<uint16_t> deep(is_deep ? image.height() * per_row : 0);
    guarded([&] {
      stays_single ? png_set_packing(png_) : png_set_expand(png_);
      if (!stays_single) png_set_gray_to_rgb(png_);
      png_set_strip_alpha(png_);
      png_set_swap(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != static_cast<size_t>(per_row * (is_deep ? 2 : 1)))
        png_error(png_, "it cannot be turned into RGB");
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = 0; y < image.height(); ++y)
          png_read_row(
              png_,
              is_deep ? reinterpret_cast<uint8_t*>(deep.data() + (y * per_row)) : image.row(y),
              nullptr);
      }
    });
    if (is_deep) std::ranges::copy(deep.span(), image.floats());
    return image;
  }

 private:
  /// The library reports errors by a jump, so `calls` may hold nothing that has a destructor.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw BadSample("PNG: " + message_);
    calls();
  }

  [[noreturn]] static void leave(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void supply(png_structp png, png_bytep into, size_t count) {
    Bytes& left = static_cast<PngDecoder*>(png_get_io_ptr(png))->left_;
    if (count > left.size()) png_error(png, "it is cut short");
    std::memcpy(into, left.data(), count);
    left = left.subspan(count);
  }

  Bytes left_;
  std::string message_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png(Bytes encoded, Pixels pixels) { return PngDecoder(encoded).decode(pixels); }

}  // namespace stint
