#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "io/file_system.hpp"
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// What the header of an NPY or IDX file says.
struct ArrayHeader {
  Shape shape;
  /// NumPy's letter: b, i, u or f for numbers, S or U for strings.
  char kind = 'u';
  int64_t item_bytes = 1;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t data_offset = 0;
};

/// The one array of an NPY or IDX file, which may be gzipped. Rows lie along its first axis.
/// Failures throw InputError, naming the file.
class ArrayFile {
 public:
  explicit ArrayFile(const Path& path);
  /// Checks the header against the file's size.
  ArrayFile(std::unique_ptr<ReadableFile> file, std::string name);

  const std::string& name() const { return name_; }
  int64_t rows() const { return header_.shape.front(); }
  bool is_text() const { return header_.kind == 'S' || header_.kind == 'U'; }
  /// uint8 stays, other integers and bool widen, and floats become float32.
  TensorSpec row() const;

  void read(Range rows, DType as, std::span<std::byte> into) const;
  std::vector<double> read_doubles(Range rows) const;
  std::vector<std::string> read_text(Range rows) const;

 private:
  /// In row-major order, and little-endian.
  std::vector<std::byte> read_items(Range rows) const;
  template <typename T>
  void convert(Range rows, std::span<std::byte> into) const;

  std::unique_ptr<ReadableFile> file_;
  std::string name_;
  ArrayHeader header_;
};

/// Whether a file's first bytes are those of NPY or IDX.
bool has_array_signature(std::string_view start);

/// Reads the header of an NPY or IDX file, and checks that the file has just the values that it
/// promises. The InputError that it throws says what is wrong, after the file's name.
ArrayHeader read_array_header(const ReadableFile& file);

/// The file itself, or if it is gzipped, what it holds, in memory. The InputError that it throws
/// says what is wrong, after the file's name.
std::unique_ptr<ReadableFile> without_gzip(std::unique_ptr<ReadableFile> file);

}  // namespace stint
