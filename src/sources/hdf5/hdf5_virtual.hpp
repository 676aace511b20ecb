#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/box.hpp"
#include "base/range.hpp"
#include "io/file_system.hpp"
#include "sources/hdf5/hdf5_handle.hpp"

namespace stint {

/// A box of a virtual dataset, and where its values come from.
struct Mapping {
  Box box;
  /// As the dataset spells them.
  std::string file;
  std::string dataset;
  /// Nothing for all of the source.
  std::optional<Box> source_box;
};

struct VirtualLayout {
  std::vector<Mapping> mappings;
  /// If not, some mapping is strided or has no end, its boxes are not filled in, and only the
  /// library can read the dataset.
  bool is_plain = true;
  /// The values that all mappings give, or -1 if that is not known.
  int64_t mapped = 0;
};

/// Nothing unless the dataset is virtual. Hold the library's lock.
std::optional<VirtualLayout> virtual_layout_of(hid_t dataset);

/// Where the library would find a source of a virtual dataset in `own_file`. Empty if nowhere.
Path find_virtual_source(const Mapping& mapping, const Path& own_file);

/// The first rows along an axis that the mappings do not cover whole.
std::optional<Range> unmapped_rows(const VirtualLayout& layout, const Shape& shape, size_t axis);

}  // namespace stint
