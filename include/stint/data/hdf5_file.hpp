#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stint/base/range.hpp"
#include "stint/base/tensor_spec.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

struct Hdf5DatasetInfo {
  std::string name;
  Shape shape;
  /// What its values are read as: uint8 stays, other integers widen, floats become float32.
  DType dtype = DType::kFloat32;
  /// Rows per chunk; 1 if it is not chunked.
  int64_t chunk_rows = 1;

  int64_t rows() const { return shape.front(); }
  Shape row_shape() const { return {shape.begin() + 1, shape.end()}; }
};

/// An HDF5 file, open for reading with no file lock. Failures throw InputError, naming the file and
/// the dataset. For one thread at a time.
class Hdf5File {
 public:
  explicit Hdf5File(const Path& path);
  ~Hdf5File();

  /// The numeric datasets that have at least one axis, in all groups.
  std::vector<Hdf5DatasetInfo> datasets() const;
  Hdf5DatasetInfo describe(const std::string& name) const;

  void read(const std::string& name, Range rows, DType as, std::span<std::byte> into) const;
  void read(const std::string& name, Range rows, std::span<double> into) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Whether the file has HDF5's signature, at its start or after a user block.
bool has_hdf5_signature(const ReadableFile& file);

std::string hdf5_version();

}  // namespace stint
