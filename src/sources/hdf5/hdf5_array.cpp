#include "sources/hdf5/hdf5_array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "sources/hdf5/hdf5_attributes.hpp"
#include "sources/hdf5/hdf5_handle.hpp"
#include "sources/hdf5/hdf5_types.hpp"
#include "sources/hdf5/open_array.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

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

std::vector<ArrayInfo> arrays_in(const Path& file, SampleAxis axis) {
  const auto lock = lock_hdf5();
  const Hdf5Handle open = open_file(file);
  std::vector<ArrayInfo> found;
  std::set<std::string> coordinates;
  for (const std::string& name : link_names(file, open.get())) {
    const Hdf5Handle dataset(H5Dopen2(open.get(), name.c_str(), H5P_DEFAULT));
    if (!dataset.valid()) continue;
    if (text_attribute(dataset.get(), "CLASS") == "DIMENSION_SCALE") coordinates.insert(name);
    for (const char* attribute : {"coordinates", "bounds", "climatology", "grid_mapping"}) {
      // xarray lists each sample's label among the coordinates.
      for (const std::string& other : split(text_attribute(dataset.get(), attribute), ' ')) {
        if (!other.starts_with("label") && !other.starts_with("target"))
          coordinates.insert(name.substr(0, name.rfind('/') + 1) + other);
      }
    }
    for (const std::string& field : fields_of(dataset.get())) {
      const auto element = ElementType::of(dataset.get(), field);
      if (!element) continue;
      ArrayInfo info = element->describe(dataset.get(),
                                         field.empty() ? name : fmt::format("{}:{}", name, field));
      if (!info.shape.empty() || axis == SampleAxis::kFile) found.push_back(std::move(info));
    }
  }
  for (ArrayInfo& info : found) info.is_coordinate = coordinates.contains(info.name);
  return found;
}

std::string varying_datasets_in(const Path& file) {
  const auto lock = lock_hdf5();
  const Hdf5Handle open = open_file(file);
  for (const std::string& name : link_names(file, open.get())) {
    const Hdf5Handle dataset(H5Dopen2(open.get(), name.c_str(), H5P_DEFAULT));
    if (!dataset.valid() || H5Tget_class(Hdf5Handle(H5Dget_type(dataset.get())).get()) != H5T_VLEN)
      continue;
    return fmt::format(
        ". Dataset '{}' has rows of varying length: pad them to one length, and pad labels with a "
        "number that --ignore-label names",
        name);
  }
  return "";
}

template <typename Work>
auto read_from(const Path& file, const Work& work) {
  decltype(work()) result{};
  reading_hdf5(file, [&] { result = work(); });
  return result;
}

}  // namespace

std::vector<ArrayInfo> list_arrays(const Path& file, SampleAxis axis) {
  return read_from(file, [&] { return arrays_in(file, axis); });
}

std::string unreadable_datasets(const Path& file) {
  return read_from(file, [&] { return varying_datasets_in(file); });
}

Hdf5Array::Hdf5Array(const Path& file, const std::string& name, SampleAxis axis)
    : array_(read_from(file, [&] { return std::make_unique<OpenArray>(file, name, axis); })) {}

Hdf5Array::~Hdf5Array() = default;

const ArrayInfo& Hdf5Array::info() const { return array_->info(); }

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
  reading_hdf5(array_->path(), [&] { array_->read_rows(rows, type, size_of(as), into); });
  check_not_clamped(info(), as, into);
}

void Hdf5Array::read_part(int64_t row, const Box& part, DType as, std::span<std::byte> into) const {
  const hid_t type = (lock_hdf5(), native_type(as));
  reading_hdf5(array_->path(), [&] { array_->read_part(row, part, type, size_of(as), into); });
  check_not_clamped(info(), as, into);
}

std::vector<double> Hdf5Array::read_doubles(Range rows) const {
  const hid_t type = (lock_hdf5(), H5T_NATIVE_DOUBLE);
  std::vector<double> values(array_->values_in(rows));
  reading_hdf5(array_->path(), [&] {
    array_->read_rows(rows, type, sizeof(double), std::as_writable_bytes(std::span(values)));
  });
  return values;
}

std::vector<double> Hdf5Array::read_doubles(int64_t row, const Box& part) const {
  const hid_t type = (lock_hdf5(), H5T_NATIVE_DOUBLE);
  std::vector<double> values(element_count(part.size));
  reading_hdf5(array_->path(), [&] {
    array_->read_part(row, part, type, sizeof(double), std::as_writable_bytes(std::span(values)));
  });
  return values;
}

std::optional<Gap> Hdf5Array::first_gap() const {
  return read_from(array_->path(), [&] { return array_->first_gap(); });
}

std::vector<std::string> Hdf5Array::dimensions() const {
  const auto lock = lock_hdf5();
  return read_from(array_->path(), [&] { return dimensions_of(array_->dataset()); });
}

void Hdf5Array::mark_gaps() {
  reading_hdf5(array_->path(), [&] { array_->mark_gaps(); });
}

std::vector<std::string> Hdf5Array::read_text(Range rows) const {
  return read_from(array_->path(), [&] { return array_->read_text(rows); });
}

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
