#pragma once

#include <hdf5.h>

#include <optional>
#include <string>

namespace stint {

/// Names a source of a virtual dataset that cannot be opened. The library would read zeros there.
/// Nothing if all can, or if the dataset is not virtual.
std::optional<std::string> missing_virtual_source(hid_t dataset);

}  // namespace stint
