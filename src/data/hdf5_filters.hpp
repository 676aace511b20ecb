#pragma once

#include <hdf5.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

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

}  // namespace stint
