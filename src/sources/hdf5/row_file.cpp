#include "sources/hdf5/row_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "sources/hdf5/hdf5_attributes.hpp"
#include "sources/hdf5/hdf5_handle.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr const char* kIdentityAttribute = "stint";

[[noreturn]] void fail_to_write(const Path& path, const std::string& cause) {
  throw Error(fmt::format("cannot write {}: {}", path.string(), cause));
}

Hdf5Handle text_type(size_t bytes) {
  Hdf5Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type.get(), std::max<size_t>(1, bytes));
  H5Tset_strpad(type.get(), H5T_STR_NULLPAD);
  H5Tset_cset(type.get(), H5T_CSET_UTF8);
  return type;
}

/// Takes its room in the file. Without `values`, nothing is written there.
bool add_contiguous(hid_t file, const std::string& name, hid_t type, int64_t rows, const Shape& row,
                    const void* values) {
  std::vector<hsize_t> shape{static_cast<hsize_t>(rows)};
  shape.insert(shape.end(), row.begin(), row.end());
  const Hdf5Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation.get(), H5D_FILL_TIME_NEVER);
  H5Pset_obj_track_times(creation.get(), false);
  const Hdf5Handle links(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(links.get(), 1);
  const Hdf5Handle dataset(
      H5Dcreate2(file, name.c_str(), type, space.get(), links.get(), creation.get(), H5P_DEFAULT));
  return dataset.valid() && (values == nullptr || H5Dwrite(dataset.get(), type, H5S_ALL, H5S_ALL,
                                                           H5P_DEFAULT, values) >= 0);
}

bool add_texts(hid_t file, const std::string& name, const std::vector<std::string>& texts) {
  size_t width = 1;
  for (const std::string& text : texts) width = std::max(width, text.size());
  std::string padded(width * texts.size(), '\0');
  for (size_t i = 0; i < texts.size(); ++i) texts[i].copy(&padded[i * width], width);
  return add_contiguous(file, name, text_type(width).get(), std::ssize(texts), {}, padded.data());
}

bool add_attribute(hid_t file, const char* name, hid_t type, const void* value) {
  const Hdf5Handle space(H5Screate(H5S_SCALAR));
  const Hdf5Handle attribute(H5Acreate2(file, name, type, space.get(), H5P_DEFAULT, H5P_DEFAULT));
  return attribute.valid() && H5Awrite(attribute.get(), type, value) >= 0;
}

bool add_attributes(hid_t file, const std::string& identity, const RowFileLayout& layout) {
  return add_attribute(file, kIdentityAttribute, text_type(identity.size()).get(),
                       identity.data()) &&
         add_attribute(file, "run", text_type(layout.run.size()).get(), layout.run.data()) &&
         (!layout.step || add_attribute(file, "step", H5T_NATIVE_INT64, &*layout.step));
}

}  // namespace

void RowFile::create(const Path& path, const std::string& identity, const RowFileLayout& layout) {
  reading_hdf5(path, [&] {
    const auto lock = lock_hdf5();
    const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_file_locking(access.get(), false, true);
    const Hdf5Handle creation(H5Pcreate(H5P_FILE_CREATE));
    H5Pset_obj_track_times(creation.get(), false);
    const Hdf5Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation.get(), access.get()));
    bool made = file.valid() && add_attributes(file.get(), identity, layout);
    for (const auto& [name, texts] : layout.texts)
      made = made && add_texts(file.get(), name, texts);
    if (made && !layout.source_rows.empty())
      made = add_contiguous(file.get(), "rows", H5T_NATIVE_INT64, layout.rows, {},
                            layout.source_rows.data());
    for (const auto& [name, row] : layout.columns)
      made = made && add_contiguous(file.get(), name, native_type(row.dtype), layout.rows,
                                    row.shape, nullptr);
    if (!made || H5Fflush(file.get(), H5F_SCOPE_LOCAL) < 0) fail_to_write(path, hdf5_failure());
  });
  RowFile(path, {}).sync();
}

std::string RowFile::identity_in(const Path& path) {
  const auto lock = lock_hdf5();
  if (!is_plain_file(path)) return "";
  std::string identity;
  reading_hdf5(
      path, [&] { identity = text_attribute(open_for_reading(path).get(), kIdentityAttribute); });
  return identity;
}

RowFile::RowFile(Path path, const std::vector<RowColumn>& columns) : path_(std::move(path)) {
  const auto lock = lock_hdf5();
  reading_hdf5(path_, [&] {
    places_.clear();
    const Hdf5Handle file = open_for_reading(path_);
    for (const auto& [name, row] : columns) {
      const haddr_t offset =
          H5Dget_offset(Hdf5Handle(H5Dopen2(file.get(), name.c_str(), H5P_DEFAULT)).get());
      if (offset == HADDR_UNDEF) fail_to_write(path_, "it has no dataset " + name);
      places_.push_back({static_cast<int64_t>(offset), row.bytes()});
    }
  });
  with_retries([&] {
    file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file_.valid()) fail_with(errno, "write", path_);
  });
}

void RowFile::write(Range rows, Bytes bytes) const {
  for (const auto& [offset, row_bytes] : places_) {
    for (int64_t at = rows.begin * row_bytes; at < rows.end * row_bytes;) {
      const ssize_t written =
          ::pwrite(file_.get(), bytes.data(), (rows.end * row_bytes) - at, offset + at);
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) fail_with(errno, "write", path_);
      at += written;
      bytes = bytes.subspan(written);
    }
  }
}

void RowFile::sync() const {
  if (::fsync(file_.get()) != 0) fail_with(errno, "write", path_);
}

}  // namespace stint
