#pragma once

#include <memory>
#include <optional>

#include "sources/common/open_files.hpp"
#include "sources/hdf5/hdf5_array.hpp"
#include "sources/hdf5/hdf5_types.hpp"
#include "sources/hdf5/hdf5_virtual.hpp"

namespace stint {

/// What an Hdf5Array is, in the library's own types. `type` is that of the values in memory, and
/// `width` its size.
class OpenArray {
 public:
  /// `depth` counts the virtual datasets that it is a source of.
  OpenArray(const Path& path, const std::string& name, SampleAxis axis, int depth = 0);

  const ArrayInfo& info() const { return info_; }
  const Path& path() const { return path_; }
  hid_t dataset() const { return dataset_.get(); }
  size_t values_in(Range rows) const { return rows.size() * element_count(info_.row_shape()); }

  void read_rows(Range rows, hid_t type, size_t width, std::span<std::byte> into) const;
  void read_part(int64_t row, const Box& part, hid_t type, size_t width,
                 std::span<std::byte> into) const;
  std::vector<std::string> read_text(Range rows) const;

  std::optional<Gap> first_gap() const;
  void mark_gaps();

 private:
  [[noreturn]] void fail(const std::string& problem) const;
  ElementType find(const std::string& name);
  Box box_of(Range rows) const;
  /// Of the box along the axis of the samples.
  Range rows_of(const Box& box) const;

  void read_box(const Box& box, hid_t type, size_t width, std::span<std::byte> into) const;
  bool read_fast(const Box& box, hid_t type, size_t width, std::span<std::byte> into) const;
  void read_by_library(const Box& box, hid_t leaf, void* into) const;

  /// The library keeps every source of a virtual dataset open, and gives fill values for one that
  /// it cannot open. So plain ones are read here, a few files at a time.
  void read_sources(const Box& box, hid_t type, size_t width, std::span<std::byte> into) const;
  std::shared_ptr<const OpenArray> source_of(const Mapping& mapping) const;

  /// Calls `visit` with each chunk in the box that was never written, until that returns false.
  void for_each_gap(const Box& box, const std::function<bool(const Box&)>& visit) const;
  bool has_gap_in(const Box& box) const;
  /// Whether it is known at once that all its chunks were written.
  bool is_whole() const;
  bool declares_fill() const;

  Path path_;
  int depth_;
  Hdf5Handle file_;
  Hdf5Handle dataset_;
  ElementType element_;
  ArrayInfo info_;
  /// The dataset's own shape, without that of array elements.
  Shape space_;
  std::optional<VirtualLayout> layout_;
  bool marks_gaps_ = false;
  mutable OpenFiles<OpenArray> sources_{4};
};

}  // namespace stint
