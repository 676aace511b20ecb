
#include <algorithm>

#include "sources/hdf5/hdf5_filters.hpp"

namespace stint {
namespace {

/// None unless all can be undone here.
std::vector<H5Z_filter_t> undoable_filters(hid_t dataset) {
  const auto lock = lock_hdf5();
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  unsigned options = 0;
  H5Pget_chunk_opts(creation.get(), &options);
  std::vector<H5Z_filter_t> filters = filters_of(creation.get());
  if (options != 0 || !std::ranges::all_of(filters, can_undo)) filters.clear();
  return filters;
}

bool fetch(hid_t dataset, const Shape& corner, size_t most, std::vector<std::byte>& chunk,
           uint32_t& skipped) {
  const auto lock = lock_hdf5();
  const std::vector<hsize_t> offset(corner.begin(), corner.end());
  hsize_t stored = 0;
  if (H5Dget_chunk_storage_size(dataset, offset.data(), &stored) < 0 || stored == 0 ||
      stored > most) {
    return false;
  }
  chunk.resize(stored);
#if H5_VERS_MAJOR >= 2
  size_t room = chunk.size();
  return H5Dread_chunk2(dataset, H5P_DEFAULT, offset.data(), &skipped, chunk.data(), &room) >= 0;
#else
  return H5Dread_chunk(dataset, H5P_DEFAULT, offset.data(), &skipped, chunk.data()) >= 0;
#endif
}

}  // namespace

bool read_through_raw_chunks(hid_t dataset, const Shape& chunk, size_t element_size, const Box& box,
                             std::span<std::byte> into) {
  if (chunk.empty() || into.empty()) return false;
  const std::vector<H5Z_filter_t> filters = undoable_filters(dataset);
  if (filters.empty()) return false;
  const size_t chunk_bytes = element_count(chunk) * element_size;
  Box tile = first_tile(box, chunk);
  std::vector<std::byte> values;
  std::vector<std::byte> scratch;
  do {
    uint32_t skipped = 0;
    if (!fetch(dataset, tile.start, (2 * chunk_bytes) + 1024, values, skipped) ||
        !undo_filters(filters, skipped, element_size, chunk_bytes, values, scratch)) {
      return false;
    }
    copy_overlap(tile, values, box, into);
  } while (next_tile(tile, box));
  return true;
}

}  // namespace stint
