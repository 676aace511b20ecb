#include <array>
#include <csetjmp>
#include <cstdio>
#include <string>
#include <vector>

#include "sources/images/image.hpp"

// These need <cstdio> before them, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace stint {
namespace {

class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = leave;
    errors_.emit_message = judge_warning;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  Image decode(Bytes encoded, Pixels pixels) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(encoded.data()), encoded.size());
      jpeg_read_header(&info_, TRUE);
    });
    const bool stays_grey = pixels == Pixels::kAsStored && info_.num_components == 1;
    Image image(info_.image_height, info_.image_width, stays_grey ? 1 : 3);
    image.is_lossy = true;
    const bool inks = info_.num_components == 4;
    info_.out_color_space = inks ? JCS_CMYK : (stays_grey ? JCS_GRAYSCALE : JCS_RGB);
    std::vector<uint8_t> ink_row(inks ? 4 * image.width() : 0);
    guarded([&] {
      jpeg_start_decompress(&info_);
      for (int64_t y = 0; y < image.height(); ++y) {
        uint8_t* row = inks ? ink_row.data() : image.row(y);
        jpeg_read_scanlines(&info_, &row, 1);
        if (inks) mix_inks(ink_row, image.row(y));
      }
    });
    return image;
  }

 private:
  /// The library reports errors by a jump, so `calls` may hold nothing that has a destructor.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(on_error_) != 0) throw BadSample(std::string("JPEG: ") + message_.data());
    calls();
  }

  [[noreturn]] static void leave(j_common_ptr info) {
    auto& decoder = *static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, decoder.message_.data());
    std::longjmp(decoder.on_error_, 1);
  }

  /// After these warnings the library would make pixels up. The others do no harm.
  static void judge_warning(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
      leave(info);
    }
  }

  /// The inks are stored inverted, as Adobe's programs write them.
  static void mix_inks(const std::vector<uint8_t>& inks, uint8_t* rgb) {
    for (size_t at = 0; at < inks.size(); at += 4) {
      for (size_t ink = 0; ink < 3; ++ink)
        *rgb++ = static_cast<uint8_t>(((inks[at + ink] * inks[at + 3]) + 127) / 255);
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

Image decode_jpeg(Bytes encoded, Pixels pixels) { return JpegDecoder().decode(encoded, pixels); }

}  // namespace stint
