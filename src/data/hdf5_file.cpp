#include "stint/data/hdf5_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "hdf5_handle.hpp"
#include "hdf5_virtual.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

Shape shape_of(hid_t space) {
  std::vector<hsize_t> extents(std::max(0, H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  return {extents.begin(), extents.end()};
}

std::optional<DType> dtype_of(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_FLOAT) return DType::kFloat32;
  if (kind == H5T_ENUM) return DType::kInt64;  // As h5py stores bool.
  if (kind != H5T_INTEGER) return std::nullopt;
  return H5Tget_size(type) == 1 && H5Tget_sign(type) == H5T_SGN_NONE ? DType::kUInt8
                                                                     : DType::kInt64;
}

std::optional<Hdf5DatasetInfo> info_of(hid_t dataset, const std::string& name) {
  const auto dtype = dtype_of(Hdf5Handle(H5Dget_type(dataset)).get());
  const Shape shape = shape_of(Hdf5Handle(H5Dget_space(dataset)).get());
  if (!dtype || shape.empty()) return std::nullopt;
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  std::array<hsize_t, H5S_MAX_RANK> chunk{1};
  if (H5Pget_layout(creation.get()) == H5D_CHUNKED) {
    H5Pget_chunk(creation.get(), H5S_MAX_RANK, chunk.data());
  }
  return Hdf5DatasetInfo{name, shape, *dtype, static_cast<int64_t>(chunk[0])};
}

hid_t native_type(DType dtype) {
  if (dtype == DType::kFloat32) return H5T_NATIVE_FLOAT;
  return dtype == DType::kInt64 ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT8;
}

}  // namespace

class Hdf5File::Impl {
 public:
  explicit Impl(const Path& path) : path_(path) {
    std::string cause;
    file_ = open_for_reading(path, &cause);
    if (!file_.valid()) fail("cannot be opened: " + cause);
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw InputError(fmt::format("{}: {}", path_.string(), problem));
  }

  Hdf5Handle open(const std::string& name) const {
    return Hdf5Handle(H5Dopen2(file_.get(), name.c_str(), H5P_DEFAULT));
  }

  std::vector<std::string> link_names() const {
    std::vector<std::string> names;
    const auto note = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
      static_cast<std::vector<std::string>*>(list)->emplace_back(name);
      return 0;
    };
    if (H5Lvisit(file_.get(), H5_INDEX_NAME, H5_ITER_INC, note, &names) < 0) {
      fail("cannot be listed: " + hdf5_failure());
    }
    return names;
  }

  void read(const std::string& name, Range rows, hid_t type, std::span<std::byte> into) const {
    const Hdf5Handle dataset = open(name);
    const Hdf5Handle stored(H5Dget_space(dataset.get()));
    Shape shape = shape_of(stored.get());
    if (!shape.empty()) shape.front() = rows.size();
    if (shape.empty() || element_count(shape) * H5Tget_size(type) != into.size()) {
      fail(fmt::format("dataset '{}' changed while it was being read", name));
    }
    const std::vector<hsize_t> count(shape.begin(), shape.end());
    std::vector<hsize_t> start(count.size());
    start.front() = rows.begin;
    const Hdf5Handle memory(
        H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
    if (H5Sselect_hyperslab(stored.get(), H5S_SELECT_SET, start.data(), nullptr, count.data(),
                            nullptr) < 0 ||
        H5Dread(dataset.get(), type, memory.get(), stored.get(), H5P_DEFAULT, into.data()) < 0) {
      fail(fmt::format("cannot read rows {} to {} of dataset '{}': {}", rows.begin, rows.end - 1,
                       name, hdf5_failure()));
    }
  }

 private:
  Path path_;
  Hdf5Handle file_;
};

Hdf5File::Hdf5File(const Path& path) : impl_(std::make_unique<Impl>(path)) {}

Hdf5File::~Hdf5File() = default;

std::vector<Hdf5DatasetInfo> Hdf5File::datasets() const {
  std::vector<Hdf5DatasetInfo> found;
  for (const std::string& name : impl_->link_names()) {
    const Hdf5Handle dataset = impl_->open(name);
    if (!dataset.valid()) continue;
    if (auto info = info_of(dataset.get(), name)) found.push_back(std::move(*info));
  }
  return found;
}

Hdf5DatasetInfo Hdf5File::describe(const std::string& name) const {
  const Hdf5Handle dataset = impl_->open(name);
  if (!dataset.valid()) {
    std::string names;
    for (const auto& info : datasets()) names += (names.empty() ? "" : ", ") + info.name;
    impl_->fail(fmt::format("there is no dataset '{}'. It has: {}", name, names));
  }
  const auto info = info_of(dataset.get(), name);
  if (!info) impl_->fail(fmt::format("dataset '{}' is not an array of numbers", name));
  if (const auto missing = missing_virtual_source(dataset.get())) {
    impl_->fail(
        fmt::format("virtual dataset '{}' takes rows from {}, which is missing", name, *missing));
  }
  return *info;
}

void Hdf5File::read(const std::string& name, Range rows, DType as,
                    std::span<std::byte> into) const {
  impl_->read(name, rows, native_type(as), into);
}

void Hdf5File::read(const std::string& name, Range rows, std::span<double> into) const {
  impl_->read(name, rows, H5T_NATIVE_DOUBLE, std::as_writable_bytes(into));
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
