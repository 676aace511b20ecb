#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/hdf5/hdf5_array.hpp"
#include "sources/hdf5/hdf5_handle.hpp"

/// HDF5's types, as far as Stint reads them. Hold the library's lock for all of these.
namespace stint {

/// The way from a dataset's element to its numbers or strings: perhaps a field, perhaps an array.
class ElementType {
 public:
  /// `field` may be empty. Nothing if there is no such field, or it holds something else.
  static std::optional<ElementType> of(hid_t dataset, const std::string& field);

  /// The type of one number or string.
  hid_t leaf() const { return leaf_.get(); }
  /// Whether the element is just that.
  bool is_plain() const { return field_.empty() && array_.empty(); }
  /// A memory type that takes only this part of the element, with `leaf` in place of its own.
  Hdf5Handle around(hid_t leaf) const;

  ArrayInfo describe(hid_t dataset, std::string name) const;

 private:
  std::string field_;
  std::vector<hsize_t> array_;
  Hdf5Handle leaf_;
};

/// The fields of a compound dataset. For any other, one empty name.
std::vector<std::string> fields_of(hid_t dataset);

Shape shape_of(hid_t space);

}  // namespace stint
