#pragma once

#include <span>

#include "hdf5_handle.hpp"
#include "stint/base/box.hpp"

namespace stint {

/// Fills `into` with the box's values as they are stored, by fetching raw chunks under the
/// library's lock and decompressing them outside it. Call it without the lock. Returns false if the
/// library has to do it: for other filters, a chunk that was never written, or damage, which it can
/// explain.
bool read_through_raw_chunks(hid_t dataset, const Shape& chunk, size_t element_size, const Box& box,
                             std::span<std::byte> into);

}  // namespace stint
