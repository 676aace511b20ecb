#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/box.hpp"
#include "base/range.hpp"
#include "io/file_system.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// A dataset of numbers or strings, or one such field of a compound dataset.
struct ArrayInfo {
  /// A field is named `DATASET:FIELD`.
  std::string name;
  /// As h5py gives it.
  Shape shape;
  /// What holds its numbers: uint8 stays, other integers and bool widen, floats become float32.
  DType dtype = DType::kFloat32;
  bool is_text = false;
  /// Whether samples are counted along the last axis instead of the first.
  bool samples_last = false;
  /// Empty unless it is chunked.
  Shape chunk = {};
  /// For people.
  std::string stored_type = {};
  std::vector<std::string> filters = {};
  /// Whether it holds integers that int32 may not.
  bool is_wide = false;

  int64_t rows() const { return samples_last ? shape.back() : shape.front(); }
  Shape row_shape() const {
    return {shape.begin() + (samples_last ? 0 : 1), shape.end() - (samples_last ? 1 : 0)};
  }
  int64_t chunk_rows() const {
    if (chunk.empty()) return 1;
    return samples_last ? chunk.back() : chunk.front();
  }
};

/// The arrays of a file that have at least one axis, in all groups.
std::vector<ArrayInfo> list_arrays(const Path& file);

/// One array, open for reading with no file lock. Any number of threads may read at once, and
/// chunks of gzip or LZF are decompressed outside the library's lock. Failures throw InputError,
/// naming the file and the dataset.
class Hdf5Array {
 public:
  /// Also refuses an array whose filter or virtual source is missing.
  Hdf5Array(const Path& file, const std::string& name, bool samples_last = false);
  ~Hdf5Array();

  const ArrayInfo& info() const;

  /// Each gives the samples one after another, whichever axis they are on.
  void read(Range rows, DType as, std::span<std::byte> into) const;
  std::vector<double> read_doubles(Range rows) const;
  std::vector<std::string> read_text(Range rows) const;
  /// Reads only the chunks that a part of one sample touches.
  void read_part(int64_t row, const Box& part, DType as, std::span<std::byte> into) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Whether the file has HDF5's signature, at its start or after a user block.
bool has_hdf5_signature(const ReadableFile& file);

std::string hdf5_version();

}  // namespace stint
