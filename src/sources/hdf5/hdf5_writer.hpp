#pragma once

#include <string>
#include <vector>

#include "io/file_system.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

struct RowsToWrite {
  std::string name;
  TensorSpec row;
  Bytes values;
  /// Whether NaN is declared as `_FillValue`.
  bool may_lack_values = false;
};

/// Writes a new file whose datasets have gzip chunks of about 64 KiB of whole rows. Equal values
/// give equal bytes.
void write_hdf5(const Path& path, const std::vector<RowsToWrite>& datasets);

}  // namespace stint
