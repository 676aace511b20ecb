#include "sources/hdf5/hdf5_filters.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

extern "C" {
#include <dlfcn.h>
#include <lzf.h>
}

namespace stint {
namespace {

constexpr H5Z_filter_t kLzf = 32000;
constexpr size_t kChecksumBytes = 4;

size_t lzf_filter(unsigned flags, size_t count, const unsigned* values, size_t bytes, size_t* room,
                  void** buffer) {
  constexpr size_t kLargestChunk = UINT32_MAX;
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  // h5py notes the chunk's size as the third value, except in its oldest files.
  for (size_t size = count >= 3 && values[2] > 0 ? values[2] : 2 * bytes; size <= kLargestChunk;
       size *= 2) {
    void* plain = H5allocate_memory(size, false);
    if (plain == nullptr) return 0;
    const size_t made = lzf_decompress(*buffer, bytes, plain, size);
    const bool needs_room = made == 0 && errno == E2BIG;
    H5free_memory(made > 0 ? std::exchange(*buffer, plain) : plain);
    if (made > 0) *room = size;
    if (!needs_room) return made;
  }
  return 0;
}

/// Returns the size that it made, or 0.
size_t decompress(H5Z_filter_t filter, std::span<const std::byte> packed,
                  std::span<std::byte> into) {
  if (filter == kLzf) return lzf_decompress(packed.data(), packed.size(), into.data(), into.size());
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  size_t made = 0;
  const bool whole =
      inflater && libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(),
                                             into.data(), into.size(), &made) == LIBDEFLATE_SUCCESS;
  return whole ? made : 0;
}

/// The filter put all first bytes first, then all second bytes, and left any remainder alone.
void unshuffle(std::span<const std::byte> planes, size_t element_size, std::span<std::byte> into) {
  const size_t count = planes.size() / element_size;
  for (size_t plane = 0; plane < element_size; ++plane) {
    for (size_t i = 0; i < count; ++i)
      into[(i * element_size) + plane] = planes[(plane * count) + i];
  }
  std::ranges::copy(planes.subspan(count * element_size),
                    into.subspan(count * element_size).begin());
}

/// Fletcher's two sums over big-endian 16-bit words, stored little-endian after the data.
bool checksum_holds(std::span<const std::byte> chunk) {
  constexpr uint64_t kModulus = 65535;
  if (chunk.size() < kChecksumBytes) return false;
  const auto data = chunk.first(chunk.size() - kChecksumBytes);
  uint64_t sum = 0;
  uint64_t sum_of_sums = 0;
  for (size_t i = 0; i < data.size(); i += 2) {
    sum += (std::to_integer<uint64_t>(data[i]) << 8U) |
           (i + 1 < data.size() ? std::to_integer<uint64_t>(data[i + 1]) : 0);
    sum_of_sums += sum;
    if (i % 65536 == 0)
      std::tie(sum, sum_of_sums) = std::pair(sum % kModulus, sum_of_sums % kModulus);
  }
  uint32_t stored = 0;
  std::memcpy(&stored, &chunk[data.size()], sizeof stored);
  return (stored & 0xffffU) % kModulus == sum % kModulus &&
         (stored >> 16U) % kModulus == sum_of_sums % kModulus;
}

}  // namespace

void register_filters() {
  const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, kLzf, 0, 1, "lzf", nullptr, nullptr, lzf_filter};
  H5Zregister(&lzf);
  // The search stops at a folder that is missing, so this one goes ahead of the library's default.
  // In a wheel it is relative to this library.
  const std::filesystem::path folder = STINT_HDF5_PLUGINS;
  if (folder.empty()) return;
  Dl_info core{};
  ::dladdr(reinterpret_cast<void*>(&register_filters), &core);
  H5PLprepend((std::filesystem::absolute(core.dli_fname).parent_path() / folder).c_str());
}

std::vector<H5Z_filter_t> filters_of(hid_t creation_properties) {
  std::vector<H5Z_filter_t> filters(std::max(0, H5Pget_nfilters(creation_properties)));
  for (size_t i = 0; i < filters.size(); ++i) {
    filters[i] =
        H5Pget_filter2(creation_properties, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
  }
  return filters;
}

std::string filter_name(H5Z_filter_t filter) {
  static const std::map<H5Z_filter_t, std::string> names{
      {1, "gzip"},           {2, "shuffle"}, {3, "fletcher32"}, {4, "szip"},      {5, "nbit"},
      {6, "scale-offset"},   {307, "bzip2"}, {kLzf, "lzf"},     {32001, "blosc"}, {32004, "lz4"},
      {32008, "bitshuffle"}, {32013, "zfp"}, {32015, "zstd"},   {32026, "blosc2"}};
  return names.contains(filter) ? names.at(filter) : "number " + std::to_string(filter);
}

bool can_undo(H5Z_filter_t filter) {
  return filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE ||
         filter == H5Z_FILTER_FLETCHER32 || filter == kLzf;
}

bool undo_filters(const std::vector<H5Z_filter_t>& filters, uint32_t skipped, size_t element_size,
                  size_t size, std::vector<std::byte>& chunk, std::vector<std::byte>& scratch) {
  for (size_t i = filters.size(); i-- > 0;) {
    if (((skipped >> i) & 1U) != 0) continue;
    if (filters[i] == H5Z_FILTER_FLETCHER32) {
      if (!checksum_holds(chunk)) return false;
      chunk.resize(chunk.size() - kChecksumBytes);
    } else if (filters[i] != H5Z_FILTER_SHUFFLE) {
      scratch.resize(size + kChecksumBytes);
      scratch.resize(decompress(filters[i], chunk, scratch));
      chunk.swap(scratch);
    } else if (element_size > 1) {
      scratch.resize(chunk.size());
      unshuffle(chunk, element_size, scratch);
      chunk.swap(scratch);
    }
    if (chunk.empty()) return false;
  }
  return chunk.size() == size;
}

}  // namespace stint
