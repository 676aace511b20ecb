#include "sources/images/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include "base/range.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

std::string name_from(const char* text) {
  std::string_view name = text != nullptr ? text : "";
  while (name.starts_with("./")) name.remove_prefix(2);
  return std::string(name);
}

}  // namespace

TarReader::TarReader(const Path& path)
    : path_(path),
      decompressor_(Decompressor::open(path)),
      archive_(archive_read_new(), archive_read_free) {
  constexpr size_t kReadBytes = 16 << 10;
  archive_read_support_format_tar(archive_.get());
  // Or all but the first of TARs that were joined with `cat` would be lost in silence.
  archive_read_set_format_option(archive_.get(), "tar", "read_concatenated_archives", "1");
  const auto supply = [](archive* tar, void* source, const void** piece) -> la_ssize_t {
    if (const auto bytes = static_cast<Decompressor*>(source)->next()) {
      *piece = bytes->data();
      return std::ssize(*bytes);
    }
    archive_set_error(tar, EIO, "it is damaged or cut short");
    return -1;
  };
  const int status =
      decompressor_
          ? archive_read_open(archive_.get(), decompressor_.get(), nullptr, supply, nullptr)
          : archive_read_open_filename(archive_.get(), path.c_str(), kReadBytes);
  if (status != ARCHIVE_OK) fail_in_library();
}

std::optional<TarMember> TarReader::next() {
  constexpr int64_t kBlock = 512;
  constexpr int64_t kLargestMember = int64_t{1} << 50U;
  archive_entry* entry = nullptr;
  TarMember member;
  do {
    const int status = archive_read_next_header(archive_.get(), &entry);
    member.offset = archive_filter_bytes(archive_.get(), 0);
    if (status == ARCHIVE_EOF) {
      if (member.offset <= end_) fail("is cut short: it has no end mark. Copy it again");
      return std::nullopt;
    }
    // A warning is about a name that the locale cannot show.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) fail_in_library();
    member.size = archive_entry_size(entry);
    if (member.size < 0 || member.size > kLargestMember) fail("has a member of impossible size");
    const bool is_sparse = archive_entry_sparse_count(entry) > 0;
    end_ = member.offset + (is_sparse ? 0 : divide_up(member.size, kBlock) * kBlock);
    member.same_as = name_from(archive_entry_hardlink(entry));
    member.is_plain =
        !is_sparse && (archive_entry_filetype(entry) == AE_IFREG || !member.same_as.empty());
  } while (archive_entry_filetype(entry) == AE_IFDIR);
  member.name = name_from(archive_entry_pathname(entry));
  return member;
}

void TarReader::read(std::span<std::byte> into) {
  while (!into.empty()) {
    const la_ssize_t count = archive_read_data(archive_.get(), into.data(), into.size());
    if (count <= 0) fail_in_library();
    into = into.subspan(count);
  }
}

void TarReader::fail(const std::string& problem) const {
  throw InputError(fmt::format("{} {}", path_.string(), problem));
}

void TarReader::fail_in_library() const {
  const char* cause = archive_error_string(archive_.get());
  fail(fmt::format("cannot be read as a TAR: {}", cause != nullptr ? cause : "it is damaged"));
}

}  // namespace stint
