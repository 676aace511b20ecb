#include "sources/images/decompressor.hpp"

#include <archive.h>
#include <libdeflate.h>

#include <array>

#include "sources/common/little_endian.hpp"
#include "stint/base/error.hpp"

namespace stint {

Decompressor::Decompressor(Path path)
    : path_(std::move(path)), archive_(archive_read_new(), archive_read_free) {}

std::unique_ptr<Decompressor> Decompressor::open(const Path& path) {
  constexpr size_t kReadBytes = 64 << 10;
  std::unique_ptr<Decompressor> reader(new Decompressor(path));
  archive* raw = reader->archive_.get();
  for (const auto support : {archive_read_support_format_raw, archive_read_support_filter_gzip,
                             archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                             archive_read_support_filter_zstd}) {
    support(raw);
  }
  archive_entry* entry = nullptr;
  const bool compressed = archive_read_open_filename(raw, path.c_str(), kReadBytes) == ARCHIVE_OK &&
                          archive_filter_count(raw) > 1 &&
                          archive_read_next_header(raw, &entry) == ARCHIVE_OK;
  return compressed ? std::move(reader) : nullptr;
}

std::optional<Bytes> Decompressor::next() {
  const void* piece = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  const int status = archive_read_data_block(archive_.get(), &piece, &size, &offset);
  if (status == ARCHIVE_EOF && gzip_checksum_holds()) return Bytes();
  if (status != ARCHIVE_OK) return std::nullopt;
  crc_ = libdeflate_crc32(crc_, piece, size);
  size_ += size;
  return Bytes(static_cast<const std::byte*>(piece), size);
}

/// libarchive checks the other formats, but not this one. The file's last bytes tell only of its
/// last member, so one with several goes unchecked.
bool Decompressor::gzip_checksum_holds() const {
  if (archive_filter_code(archive_.get(), 0) != ARCHIVE_FILTER_GZIP) return true;
  std::array<std::byte, 8> trailer{};
  const auto read = [&] {
    const auto file = open_input(path_);
    file->read(file->size() - std::ssize(trailer), trailer);
  };
  return !failure_of(read) && (little_endian<uint32_t>(trailer, 4) != size_ ||
                               little_endian<uint32_t>(trailer, 0) == crc_);
}

}  // namespace stint
