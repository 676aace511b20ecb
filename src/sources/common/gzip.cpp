#include <libdeflate.h>

#include <array>
#include <utility>

#include "io/memory_file.hpp"
#include "sources/common/array_file.hpp"
#include "stint/base/error.hpp"

namespace stint {

std::unique_ptr<ReadableFile> without_gzip(std::unique_ptr<ReadableFile> file) {
  constexpr size_t kMostBytes = size_t{2} << 30U;
  constexpr const char* kTooLarge = "holds over 2 GiB: gunzip it first";
  std::array<std::byte, 2> start{};
  if (file->size() >= std::ssize(start)) file->read(0, start);
  if (start != std::array{std::byte{0x1f}, std::byte{0x8b}}) return file;
  if (std::cmp_greater(file->size(), kMostBytes)) throw InputError(kTooLarge);
  std::vector<std::byte> packed(file->size());
  file->read(0, packed);

  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  std::vector<std::byte> bytes(std::min(kMostBytes, 4 * packed.size()));
  size_t filled = 0;
  // A gzip file may be several, end to end.
  for (Bytes left = packed; !left.empty();) {
    size_t used = 0;
    size_t made = 0;
    const libdeflate_result result =
        libdeflate_gzip_decompress_ex(inflater.get(), left.data(), left.size(),
                                      bytes.data() + filled, bytes.size() - filled, &used, &made);
    if (result == LIBDEFLATE_SUCCESS) {
      left = left.subspan(used);
      filled += made;
    } else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
      throw InputError("is a damaged gzip file, or one that is cut short");
    } else if (bytes.size() == kMostBytes) {
      throw InputError(kTooLarge);
    } else {
      bytes.resize(std::min(kMostBytes, 2 * bytes.size()));
    }
  }
  bytes.resize(filled);
  return std::make_unique<MemoryFile>(std::move(bytes));
}

}  // namespace stint
