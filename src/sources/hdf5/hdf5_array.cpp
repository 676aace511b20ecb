#include "sources/hdf5/hdf5_array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.hpp"
#include "sources/hdf5/hdf5_filters.hpp"
#include "sources/hdf5/hdf5_handle.hpp"
#include "sources/hdf5/hdf5_types.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

Hdf5Handle open_file(const Path& path) {
  std::string cause;
  Hdf5Handle file = open_for_reading(path, &cause);
  if (!file.valid())
    throw InputError(fmt::format("{}: cannot be opened: {}", path.string(), cause));
  return file;
}

std::vector<std::string> link_names(const Path& path, hid_t file) {
  std::vector<std::string> names;
  const auto note = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, note, &names) < 0) {
    throw InputError(fmt::format("{}: cannot be listed: {}", path.string(), hdf5_failure()));
  }
  return names;
}

/// From (values, samples) to (samples, values).
void move_samples_first(std::span<std::byte> data, size_t samples, size_t width) {
  const std::vector<std::byte> stored(data.begin(), data.end());
  const size_t values = data.size() / width / samples;
  for (size_t value = 0; value < values; ++value) {
    for (size_t sample = 0; sample < samples; ++sample) {
      std::memcpy(&data[((sample * values) + value) * width],
                  &stored[((value * samples) + sample) * width], width);
    }
  }
}

}  // namespace

std::vector<ArrayInfo> list_arrays(const Path& file) {
  const auto lock = lock_hdf5();
  const Hdf5Handle open = open_file(file);
  std::vector<ArrayInfo> found;
  for (const std::string& name : link_names(file, open.get())) {
    const Hdf5Handle dataset(H5Dopen2(open.get(), name.c_str(), H5P_DEFAULT));
    if (!dataset.valid()) continue;
    for (const std::string& field : fields_of(dataset.get())) {
      if (const auto element = ElementType::of(dataset.get(), field)) {
        found.push_back(element->describe(
            dataset.get(), field.empty() ? name : fmt::format("{}:{}", name, field)));
      }
    }
  }
  return found;
}

class Hdf5Array::Impl {
 public:
  Impl(const Path& path, const std::string& name, bool samples_last)
      : path_(path), file_(open_file(path)) {
    const auto lock = lock_hdf5();
    element_ = find(name);
    info_ = element_.describe(dataset_.get(), name);
    info_.samples_last = samples_last;
    space_ = shape_of(Hdf5Handle(H5Dget_space(dataset_.get())).get());
    if (samples_last && space_ != info_.shape)
      fail("has array elements, so its samples cannot be on the last axis");
    for (const H5Z_filter_t filter :
         filters_of(Hdf5Handle(H5Dget_create_plist(dataset_.get())).get())) {
      if (H5Zfilter_avail(filter) > 0) continue;
      fail(fmt::format(
          "needs the filter {}. Set HDF5_PLUGIN_PATH to a folder that has its plugin, as the "
          "hdf5plugin package does, or rewrite the file with gzip",
          filter_name(filter)));
    }
    if (const auto missing = missing_virtual_source(dataset_.get())) {
      fail(fmt::format("is virtual, and takes rows from {}, which is missing", *missing));
    }
  }

  const ArrayInfo& info() const { return info_; }
  size_t values_in(Range rows) const { return rows.size() * element_count(info_.row_shape()); }

  void read_rows(Range rows, hid_t type, size_t width, std::span<std::byte> into) const {
    if (values_in(rows) * width != into.size()) fail("changed while it was being read");
    read_box(box_of(rows), type, width, into);
    if (info_.samples_last && !into.empty()) move_samples_first(into, rows.size(), width);
  }

  void read_part(int64_t row, const Box& part, hid_t type, size_t width,
                 std::span<std::byte> into) const {
    if (space_ != info_.shape) {
      // An element that is an array can only be read whole.
      std::vector<std::byte> whole(values_in({0, 1}) * width);
      read_rows({row, row + 1}, type, width, whole);
      return copy_overlap(Box::whole(info_.row_shape()), whole, part, into);
    }
    if (part.size.size() + 1 != space_.size()) fail("changed while it was being read");
    Box box = box_of({row, row + 1});
    std::ranges::copy(part.start, box.start.begin() + (info_.samples_last ? 0 : 1));
    std::ranges::copy(part.size, box.size.begin() + (info_.samples_last ? 0 : 1));
    read_box(box, type, width, into);
  }

  std::vector<std::string> read_text(Range rows) const {
    const auto lock = lock_hdf5();
    const hid_t type = element_.leaf();
    std::vector<std::string> texts(values_in(rows));
    if (H5Tis_variable_str(type) > 0) {
      std::vector<char*> pointers(texts.size());
      read_by_library(box_of(rows), type, static_cast<void*>(pointers.data()));
      for (size_t i = 0; i < texts.size(); ++i) {
        if (pointers[i] != nullptr) texts[i] = trim(pointers[i]);
        H5free_memory(pointers[i]);
      }
      return texts;
    }
    const size_t width = H5Tget_size(type);
    std::string padded(texts.size() * width, '\0');
    read_by_library(box_of(rows), type, padded.data());
    for (size_t i = 0; i < texts.size(); ++i) {
      const std::string_view text(&padded[i * width], width);
      texts[i] = trim(text.substr(0, text.find('\0')));
    }
    return texts;
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw InputError(fmt::format("{}: dataset '{}' {}", path_.string(), info_.name, problem));
  }

  /// A field follows its dataset after `:`, or after `/` or `.` as people may try.
  ElementType find(const std::string& name) {
    for (const size_t cut : {name.size(), name.rfind(':'), name.rfind('/'), name.rfind('.')}) {
      if (cut == std::string::npos) continue;
      dataset_ = Hdf5Handle(H5Dopen2(file_.get(), name.substr(0, cut).c_str(), H5P_DEFAULT));
      if (!dataset_.valid()) continue;
      auto element = ElementType::of(dataset_.get(), cut < name.size() ? name.substr(cut + 1) : "");
      if (element) return std::move(*element);
    }
    std::string names;
    for (const ArrayInfo& info : list_arrays(path_))
      names += (names.empty() ? "" : ", ") + info.name;
    throw InputError(
        fmt::format("{}: there is no dataset '{}' of numbers or strings. It has: {:.1000}",
                    path_.string(), name, names));
  }

  Box box_of(Range rows) const {
    if (rows.end > info_.rows()) fail("changed while it was being read");
    Box box{Shape(space_.size()), space_};
    const size_t axis = info_.samples_last ? space_.size() - 1 : 0;
    box.start[axis] = rows.begin;
    box.size[axis] = rows.size();
    return box;
  }

  void read_box(const Box& box, hid_t type, size_t width, std::span<std::byte> into) const {
    if (info_.is_text) fail("holds strings, not numbers");
    if (into.empty()) return;
    if (!element_.is_plain() || !read_fast(box, type, width, into))
      read_by_library(box, type, into.data());
  }

  bool read_fast(const Box& box, hid_t type, size_t width, std::span<std::byte> into) const {
    auto lock = lock_hdf5();
    const size_t stored_width = H5Tget_size(element_.leaf());
    const bool same = H5Tequal(element_.leaf(), type) > 0;
    lock.unlock();
    if (same) return read_through_raw_chunks(dataset_.get(), info_.chunk, width, box, into);
    if (info_.filters.empty()) return false;
    const size_t count = into.size() / width;
    std::vector<std::byte> values(count * std::max(width, stored_width));
    const auto stored = std::span(values).first(count * stored_width);
    if (!read_through_raw_chunks(dataset_.get(), info_.chunk, stored_width, box, stored))
      return false;
    lock.lock();
    if (H5Tconvert(element_.leaf(), type, count, values.data(), nullptr, H5P_DEFAULT) < 0)
      return false;
    lock.unlock();
    std::memcpy(into.data(), values.data(), into.size());
    return true;
  }

  void read_by_library(const Box& box, hid_t leaf, void* into) const {
    const auto lock = lock_hdf5();
    const std::vector<hsize_t> start(box.start.begin(), box.start.end());
    const std::vector<hsize_t> size(box.size.begin(), box.size.end());
    const Hdf5Handle stored(H5Dget_space(dataset_.get()));
    const Hdf5Handle memory(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr));
    const Hdf5Handle type = element_.around(leaf);
    if (H5Sselect_hyperslab(stored.get(), H5S_SELECT_SET, start.data(), nullptr, size.data(),
                            nullptr) < 0 ||
        H5Dread(dataset_.get(), type.get(), memory.get(), stored.get(), H5P_DEFAULT, into) < 0) {
      const size_t axis = info_.samples_last ? size.size() - 1 : 0;
      fail(fmt::format("cannot be read in rows {} to {}: {}", start[axis],
                       start[axis] + size[axis] - 1, hdf5_failure()));
    }
  }

  Path path_;
  Hdf5Handle file_;
  Hdf5Handle dataset_;
  ElementType element_;
  ArrayInfo info_;
  /// The dataset's own shape, without that of array elements.
  Shape space_;
};

Hdf5Array::Hdf5Array(const Path& file, const std::string& name, bool samples_last)
    : impl_(std::make_unique<Impl>(file, name, samples_last)) {}

Hdf5Array::~Hdf5Array() = default;

const ArrayInfo& Hdf5Array::info() const { return impl_->info(); }

/// HDF5 converts a value that does not fit to the largest that does.
static void check_not_clamped(const ArrayInfo& info, DType as, std::span<const std::byte> read) {
  if (as != DType::kInt64 || !info.stored_type.starts_with("uint64")) return;
  const std::span values(reinterpret_cast<const int64_t*>(read.data()),
                         read.size() / sizeof(int64_t));
  if (std::ranges::count(values, INT64_MAX) == 0) return;
  throw InputError(fmt::format(
      "dataset '{}' has a uint64 that int64 cannot hold: store it as floats", info.name));
}

void Hdf5Array::read(Range rows, DType as, std::span<std::byte> into) const {
  const hid_t type = (lock_hdf5(), native_type(as));
  impl_->read_rows(rows, type, size_of(as), into);
  check_not_clamped(info(), as, into);
}

void Hdf5Array::read_part(int64_t row, const Box& part, DType as, std::span<std::byte> into) const {
  const hid_t type = (lock_hdf5(), native_type(as));
  impl_->read_part(row, part, type, size_of(as), into);
  check_not_clamped(info(), as, into);
}

std::vector<double> Hdf5Array::read_doubles(Range rows) const {
  const hid_t type = (lock_hdf5(), H5T_NATIVE_DOUBLE);
  std::vector<double> values(impl_->values_in(rows));
  impl_->read_rows(rows, type, sizeof(double), std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<std::string> Hdf5Array::read_text(Range rows) const { return impl_->read_text(rows); }

bool has_hdf5_signature(const ReadableFile& file) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  std::array<std::byte, kSignature.size()> found{};
  for (int64_t offset = 0; offset + std::ssize(found) <= file.size();
       offset = std::max<int64_t>(512, 2 * offset)) {
    file.read(offset, found);
    if (std::ranges::equal(found, bytes_of(kSignature))) return true;
  }
  return false;
}

std::string hdf5_version() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  return fmt::format("{}.{}.{}", major, minor, release);
}

}  // namespace stint
