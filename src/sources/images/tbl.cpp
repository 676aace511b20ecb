#include "sources/images/tbl.hpp"

#include <fmt/format.h>
#include <libdeflate.h>
#include <lz4.h>

#include <algorithm>
#include <array>

#include "sources/common/little_endian.hpp"

namespace stint {
namespace {

constexpr uint64_t kHeaderBytes = 64;
constexpr uint64_t kEntryBytes = 24;

/// CRC-16/MODBUS.
uint16_t crc16(Bytes bytes) {
  static constexpr auto kTable = [] {
    std::array<uint16_t, 256> table{};
    for (unsigned i = 0; i < table.size(); ++i) {
      unsigned value = i;
      for (int bit = 0; bit < 8; ++bit) value = (value >> 1U) ^ ((value & 1U) != 0 ? 0xa001U : 0);
      table[i] = static_cast<uint16_t>(value);
    }
    return table;
  }();
  uint16_t crc = 0xffff;
  for (const std::byte byte : bytes)
    crc = (crc >> 8U) ^ kTable[(crc ^ std::to_integer<unsigned>(byte)) & 0xffU];
  return crc;
}

class TblParser {
 public:
  TblParser(const ReadableFile& file, const std::string& name, const std::function<void()>& poll)
      : file_(file), name_(name), poll_(poll) {}

  Listing list() {
    std::vector<std::byte> header = read(0, kHeaderBytes, "its header");
    if (!std::ranges::equal(Bytes(header).first(3), bytes_of(kTblSignature)))
      fail("is not a TBL file");
    const auto version = little_endian<uint32_t>(header, 4);
    if (version != 2) fail(fmt::format("is TBL version {}, and only version 2 is read", version));
    has_checksums_ = (little_endian<uint32_t>(header, 40) & 4U) != 0;
    const auto crc = little_endian<uint32_t>(header, 44);
    std::fill_n(header.begin() + 44, 4, std::byte{});
    if (has_checksums_ && crc != libdeflate_crc32(0, header.data(), header.size()))
      fail("has a damaged header");

    const auto count = little_endian<uint64_t>(header, 8);
    if (count > file_.size() / kEntryBytes) fail("is cut short in its index");
    const std::vector<std::byte> index = read(kHeaderBytes, count * kEntryBytes, "its index");
    const std::vector<std::string> labels = read_labels(little_endian<uint64_t>(header, 24),
                                                        little_endian<uint64_t>(header, 32), count);
    Listing listing;
    for (uint64_t i = 0; i < count; ++i) {
      const std::string sample = fmt::format("sample {}", i);
      listing.add(place_of(Bytes(index).subspan(i * kEntryBytes), sample), sample, labels[i]);
    }
    return listing;
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw InputError(name_ + " " + problem);
  }

  void check_inside(uint64_t offset, uint64_t size, const std::string& what) const {
    const auto end = static_cast<uint64_t>(file_.size());
    if (offset > end || size > end - offset) fail("is cut short in " + what);
  }

  std::vector<std::byte> read(uint64_t offset, uint64_t size, const std::string& what) const {
    check_inside(offset, size, what);
    std::vector<std::byte> bytes(size);
    file_.read(static_cast<int64_t>(offset), bytes);
    return bytes;
  }

  ImagePlace place_of(Bytes entry, const std::string& sample) const {
    constexpr uint8_t kRawRgb = 8;
    ImagePlace place{little_endian<int64_t>(entry, 0), little_endian<uint32_t>(entry, 8)};
    check_inside(place.offset, place.size, sample);
    if ((little_endian<uint8_t>(entry, 21) & 1U) != 0)
      place.unpacked_size = little_endian<uint32_t>(entry, 12);
    if (has_checksums_) place.crc = little_endian<uint16_t>(entry, 22);
    if (little_endian<uint8_t>(entry, 20) == kRawRgb) {
      place.raw_width = little_endian<uint16_t>(entry, 16);
      place.raw_height = little_endian<uint16_t>(entry, 18);
      if (place.raw_width == 0 || place.raw_height == 0)
        fail(fmt::format("gives no width or height for the raw pixels of {}", sample));
    }
    return place;
  }

  /// Each block has a sample's number, a length and a type, and then its bytes.
  std::vector<std::string> read_labels(uint64_t offset, uint64_t size, uint64_t count) const {
    constexpr uint64_t kBlockHeadBytes = 16;
    constexpr uint16_t kJson = 1;
    constexpr uint32_t kMostJsonBytes = 16 << 20;
    std::vector<std::string> labels(count);
    if (size > 0) check_inside(offset, size, "its metadata");
    for (const uint64_t end = offset + size; offset < end;) {
      poll_();
      const std::vector<std::byte> head = read(offset, kBlockHeadBytes, "its metadata");
      const auto sample = little_endian<uint64_t>(head, 0);
      const auto length = little_endian<uint32_t>(head, 8);
      offset += kBlockHeadBytes;
      if (sample >= count || offset + length > end) fail("has damaged metadata");
      if (little_endian<uint16_t>(head, 12) == kJson && length <= kMostJsonBytes &&
          labels[sample].empty()) {
        const std::vector<std::byte> json = read(offset, length, "its metadata");
        labels[sample] = label_in_json({reinterpret_cast<const char*>(json.data()), json.size()});
      }
      offset += length;
    }
    return labels;
  }

  const ReadableFile& file_;
  const std::string& name_;
  const std::function<void()>& poll_;
  bool has_checksums_ = false;
};

std::vector<std::byte> undo_lz4(Bytes block, int64_t size) {
  constexpr int64_t kBestRatio = 255;
  if (std::max(size, std::ssize(block)) <= kMostImageBytes &&
      size <= kBestRatio * std::ssize(block)) {
    std::vector<std::byte> bytes(size);
    if (LZ4_decompress_safe(reinterpret_cast<const char*>(block.data()),
                            reinterpret_cast<char*>(bytes.data()), static_cast<int>(block.size()),
                            static_cast<int>(size)) == size) {
      return bytes;
    }
  }
  throw BadSample("its LZ4 block is damaged");
}

}  // namespace

Listing list_tbl(const ReadableFile& file, const std::string& name,
                 const std::function<void()>& poll) {
  return TblParser(file, name, poll).list();
}

Image decode_stored_image(const ImagePlace& place, Bytes stored, Pixels pixels) {
  std::vector<std::byte> unpacked;
  if (place.unpacked_size > 0) stored = unpacked = undo_lz4(stored, place.unpacked_size);
  if (place.crc >= 0 && crc16(stored) != place.crc) throw BadSample("its checksum is wrong");
  if (place.raw_height == 0) return decode_image(stored, pixels);
  if (std::ssize(stored) != int64_t{3} * place.raw_height * place.raw_width) {
    throw BadSample(fmt::format("{} bytes are not {} by {} RGB pixels", stored.size(),
                                place.raw_width, place.raw_height));
  }
  Image image(place.raw_height, place.raw_width);
  std::ranges::copy(stored, image.bytes().begin());
  return image;
}

}  // namespace stint
