#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/box.hpp"
#include "base/range.hpp"
#include "io/file_system.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

enum class SampleAxis {
  kFirst,
  kLast,
  /// The whole array is one sample.
  kFile,
};

/// What netCDF's attributes say of an array's numbers.
struct Packing {
  double scale = 1;
  double offset = 0;
  /// Whether those two are applied in float32.
  bool is_single = false;
  /// Under `_Unsigned`, what is added to a negative number.
  double wrap = 0;
  /// `_FillValue` and `missing_value`.
  std::vector<double> missing = {};

  bool changes_numbers() const { return scale != 1 || offset != 0 || wrap != 0; }
};

/// A dataset of numbers or strings, or one such field of a compound dataset.
struct ArrayInfo {
  /// A field is named `DATASET:FIELD`.
  std::string name;
  /// As h5py gives it.
  Shape shape;
  /// What holds its numbers: uint8 stays, other integers and bool widen, floats become float32.
  DType dtype = DType::kFloat32;
  bool is_text = false;
  SampleAxis axis = SampleAxis::kFirst;
  /// Empty unless it is chunked.
  Shape chunk = {};
  /// For people.
  std::string stored_type = {};
  std::vector<std::string> filters = {};
  /// Whether it holds integers that int32 may not.
  bool is_wide = false;
  Packing packing = {};
  bool is_from_matlab = false;
  /// Whether it only describes the axes of other arrays. Only `list_arrays` knows.
  bool is_coordinate = false;

  bool samples_last() const { return axis == SampleAxis::kLast; }
  /// Where a sample's own axes begin.
  int64_t first_row_axis() const { return axis == SampleAxis::kFirst ? 1 : 0; }
  int64_t rows() const { return along_samples(shape); }
  Shape row_shape() const {
    return {shape.begin() + first_row_axis(), shape.end() - (samples_last() ? 1 : 0)};
  }
  int64_t chunk_rows() const { return along_samples(chunk); }
  int64_t along_samples(const Shape& sizes) const {
    if (axis == SampleAxis::kFile || sizes.empty()) return 1;
    return samples_last() ? sizes.back() : sizes.front();
  }
};

/// The arrays of a file, in all groups. Those with no axis are listed only for `SampleAxis::kFile`.
std::vector<ArrayInfo> list_arrays(const Path& file, SampleAxis axis = SampleAxis::kFirst);

/// Says what a file has that no array can be, such as rows of varying length. Empty for nothing.
std::string unreadable_datasets(const Path& file);

/// The first rows of an array that hold values which were never written.
struct Gap {
  Range rows;
  /// Empty, or the source of a virtual dataset that they come from.
  std::string source = {};
};

/// Stands for such a value, where `Hdf5Array::mark_gaps` asks for it. It is a NaN.
inline constexpr uint64_t kGapBits = 0x7ff8'0000'0000'6a90;

class OpenArray;

/// One array, open for reading with no file lock. Any number of threads may read at once, and
/// chunks of gzip or LZF are decompressed outside the library's lock. Failures throw InputError,
/// naming the file and the dataset.
class Hdf5Array {
 public:
  /// Also refuses an array whose filter is missing.
  Hdf5Array(const Path& file, const std::string& name, SampleAxis axis = SampleAxis::kFirst);
  ~Hdf5Array();

  const ArrayInfo& info() const;

  /// See `dimensions_of`. It may search the whole file.
  std::vector<std::string> dimensions() const;

  /// Each gives the samples one after another, whichever axis they are on.
  void read(Range rows, DType as, std::span<std::byte> into) const;
  std::vector<double> read_doubles(Range rows) const;
  std::vector<std::string> read_text(Range rows) const;
  /// Reads only the chunks that a part of one sample touches.
  void read_part(int64_t row, const Box& part, DType as, std::span<std::byte> into) const;
  std::vector<double> read_doubles(int64_t row, const Box& part) const;

  /// Nothing if all was written, or if the file declares a fill value. It also opens every source
  /// of a virtual dataset.
  std::optional<Gap> first_gap() const;
  /// Makes `read_doubles` give `kGapBits` in such places.
  void mark_gaps();

 private:
  std::unique_ptr<OpenArray> array_;
};

/// Whether the file has HDF5's signature, at its start or after a user block.
bool has_hdf5_signature(const ReadableFile& file);

std::string hdf5_version();

}  // namespace stint
