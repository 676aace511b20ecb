#pragma once

#include <optional>

#include "data/schema.hpp"
#include "sources/hdf5/hdf5_array.hpp"

namespace stint {

/// How stored numbers become the values that are trained on.
struct ValueRule {
  /// Takes the numbers as they are, NaN too.
  bool is_raw = false;
  /// Leaves the scale and the offset alone.
  bool keeps_packing = false;
  /// For a missing input, and for whatever was never written.
  std::optional<double> fill = std::nullopt;
  /// A target that is missing becomes NaN, or this among integers.
  std::optional<int64_t> missing_target = std::nullopt;
};

/// An array whose numbers are read as xarray reads them. It throws InputError, naming the file, the
/// dataset and the row, for a value that is missing, NaN or infinite and has nothing to stand for
/// it.
class DecodedArray {
 public:
  DecodedArray(const Path& file, const std::string& name, SampleAxis axis, const ValueRule& rule);

  /// Its type is that of the decoded values.
  const ArrayInfo& info() const { return info_; }
  const Hdf5Array& stored() const { return array_; }
  /// Whether it is a target of which some values may be missing.
  bool may_lack_values() const;

  /// As in Hdf5Array.
  void read(Range rows, DType as, std::span<std::byte> into) const;
  void read_part(int64_t row, const Box& part, DType as, std::span<std::byte> into) const;
  std::vector<double> read_doubles(Range rows) const;

  /// "FILE: row 5 of dataset 'x'"
  std::string place_of(int64_t row) const;

 private:
  double decode(double stored, int64_t row) const;
  /// `stored` has the values of these rows, or is empty if `into` has them as they are stored.
  void decode_into(Range rows, std::span<const double> stored, DType as,
                   std::span<std::byte> into) const;
  bool is_missing(double stored) const;

  Path file_;
  ValueRule rule_;
  Hdf5Array array_;
  ArrayInfo info_;
  /// Whether the values have to be read as doubles.
  bool needs_doubles_ = false;
};

}  // namespace stint
