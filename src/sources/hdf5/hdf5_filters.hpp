#pragma once

#include <hdf5.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/box.hpp"
#include "sources/hdf5/hdf5_handle.hpp"

namespace stint {

/// Gives the library h5py's LZF filter, and the folder of plugins that the build found.
void register_filters();

/// A dataset's filters, in the order in which they were applied.
std::vector<H5Z_filter_t> filters_of(hid_t creation_properties);
std::string filter_name(H5Z_filter_t filter);

/// Whether `undo_filters` knows it: gzip, LZF, shuffle and fletcher32.
bool can_undo(H5Z_filter_t filter);

/// Turns a stored chunk into its `size` bytes of values, without the library. Filters whose bit is
/// set in `skipped` were not applied to this chunk. Returns false if the chunk is damaged.
bool undo_filters(const std::vector<H5Z_filter_t>& filters, uint32_t skipped, size_t element_size,
                  size_t size, std::vector<std::byte>& chunk, std::vector<std::byte>& scratch);

/// Fills `into` with the box's values as they are stored, by fetching raw chunks under the
/// library's lock and decompressing them outside it. Call it without the lock. Returns false if the
/// library has to do it: for other filters, a chunk that was never written, or damage, which it can
/// explain.
bool read_through_raw_chunks(hid_t dataset, const Shape& chunk, size_t element_size, const Box& box,
                             std::span<std::byte> into);

}  // namespace stint
