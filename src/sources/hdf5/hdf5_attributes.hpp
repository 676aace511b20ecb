#pragma once

#include <string>

#include "sources/hdf5/hdf5_array.hpp"
#include "sources/hdf5/hdf5_handle.hpp"

namespace stint {

/// Hold the library's lock for these.

/// Empty if there is none, or if it is not one string.
std::string text_attribute(hid_t dataset, const char* name);

/// The name of the dimension scale of each axis. Empty unless every axis has one.
std::vector<std::string> dimensions_of(hid_t dataset);

/// `type` is that of the dataset's numbers.
Packing packing_of(hid_t dataset, hid_t type);

}  // namespace stint
