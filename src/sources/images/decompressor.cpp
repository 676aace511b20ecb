#include "sources/images/decompressor.hpp"

#include <archive.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>

#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kPieceBytes = 64 << 10;

/// libarchive checks no gzip member's checksum, and this does.
class GzipMembers final : public Decompressor {
 public:
  explicit GzipMembers(std::unique_ptr<ReadableFile> file) : file_(std::move(file)) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  std::optional<Bytes> next() override {
    while (true) {
      const bool has_input = refill();
      const bool is_between_members = state_.block_state == ISAL_BLOCK_FINISH;
      if (is_between_members && !has_input) return Bytes();
      if (is_between_members && *state_.next_in == 0) {
        // Tapes pad with zeros.
        ++state_.next_in;
        --state_.avail_in;
        continue;
      }
      if (is_between_members) isal_inflate_reset(&state_);
      state_.crc_flag = ISAL_GZIP;
      state_.next_out = unpacked_.data();
      state_.avail_out = kPieceBytes;
      if (isal_inflate(&state_) != ISAL_DECOMP_OK) return std::nullopt;
      if (state_.avail_out < kPieceBytes)
        return std::as_bytes(std::span(unpacked_).first(kPieceBytes - state_.avail_out));
      if (!has_input && state_.block_state != ISAL_BLOCK_FINISH) return std::nullopt;
    }
  }

 private:
  /// Returns whether there is input left.
  bool refill() {
    if (state_.avail_in > 0) return true;
    const auto piece =
        std::span(packed_).first(std::min<int64_t>(kPieceBytes, file_->size() - offset_));
    if (refusal_of([&] { file_->read(offset_, std::as_writable_bytes(piece)); })) {
      // It would otherwise pass for the end of the file.
      state_.block_state = ISAL_BLOCK_NEW_HDR;
      return false;
    }
    offset_ += std::ssize(piece);
    state_.next_in = piece.data();
    state_.avail_in = piece.size();
    return !piece.empty();
  }

  std::unique_ptr<ReadableFile> file_;
  int64_t offset_ = 0;
  inflate_state state_{};
  std::array<uint8_t, kPieceBytes> packed_{};
  std::array<uint8_t, kPieceBytes> unpacked_{};
};

class ArchiveFilter final : public Decompressor {
 public:
  explicit ArchiveFilter(std::unique_ptr<ReadableFile> file) : file_(std::move(file)) {}

  /// Returns whether the file is compressed.
  bool start() {
    archive* raw = archive_.get();
    for (const auto support : {archive_read_support_format_raw, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd}) {
      support(raw);
    }
    archive_entry* entry = nullptr;
    const bool is_open = archive_read_open(raw, this, nullptr, read_piece, nullptr) == ARCHIVE_OK &&
                         archive_filter_count(raw) > 1 &&
                         archive_read_next_header(raw, &entry) == ARCHIVE_OK;
    if (failure_) std::rethrow_exception(failure_);
    return is_open;
  }

  std::optional<Bytes> next() override {
    const void* piece = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(archive_.get(), &piece, &size, &offset);
    if (failure_) std::rethrow_exception(failure_);
    if (status == ARCHIVE_EOF) return Bytes();
    if (status != ARCHIVE_OK) return std::nullopt;
    return Bytes(static_cast<const std::byte*>(piece), size);
  }

 private:
  static la_ssize_t read_piece(archive* /*reader*/, void* self, const void** bytes) {
    auto& own = *static_cast<ArchiveFilter*>(self);
    const auto piece = std::span(own.packed_)
                           .first(std::min<int64_t>(kPieceBytes, own.file_->size() - own.offset_));
    own.failure_ = failure_of([&] { own.file_->read(own.offset_, piece); });
    own.offset_ += std::ssize(piece);
    *bytes = piece.data();
    return own.failure_ ? ARCHIVE_FATAL : std::ssize(piece);
  }

  std::unique_ptr<ReadableFile> file_;
  int64_t offset_ = 0;
  std::array<std::byte, kPieceBytes> packed_{};
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::open(const Path& path) {
  std::unique_ptr<ReadableFile> file = open_input(path);
  std::array<std::byte, 3> start{};
  if (file->size() >= std::ssize(start)) file->read(0, start);
  if (std::ranges::equal(start, bytes_of("\x1f\x8b\x08")))
    return std::make_unique<GzipMembers>(std::move(file));
  auto filter = std::make_unique<ArchiveFilter>(std::move(file));
  return filter->start() ? std::move(filter) : nullptr;
}

}  // namespace stint
