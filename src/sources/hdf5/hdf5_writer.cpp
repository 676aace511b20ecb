#include "sources/hdf5/hdf5_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "sources/hdf5/hdf5_handle.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

bool write_dataset(hid_t file, const RowsToWrite& dataset) {
  constexpr int64_t kChunkBytes = 64 << 10;
  constexpr unsigned kGzipLevel = 4;
  const int64_t rows = std::ssize(dataset.values) / dataset.row.bytes();
  std::vector<hsize_t> shape{static_cast<hsize_t>(rows)};
  shape.insert(shape.end(), dataset.row.shape.begin(), dataset.row.shape.end());
  const Hdf5Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
  const Hdf5Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  shape.front() = std::clamp<int64_t>(kChunkBytes / dataset.row.bytes(), 1, rows);
  H5Pset_chunk(creation.get(), static_cast<int>(shape.size()), shape.data());
  if (dataset.row.dtype != DType::kUInt8) H5Pset_shuffle(creation.get());
  H5Pset_deflate(creation.get(), kGzipLevel);
  H5Pset_obj_track_times(creation.get(), false);
  const hid_t type = native_type(dataset.row.dtype);
  const Hdf5Handle stored(H5Dcreate2(file, dataset.name.c_str(), type, space.get(), H5P_DEFAULT,
                                     creation.get(), H5P_DEFAULT));
  if (dataset.may_lack_values) {
    const float missing = NAN;
    const Hdf5Handle one(H5Screate(H5S_SCALAR));
    const Hdf5Handle attribute(H5Acreate2(stored.get(), "_FillValue", H5T_NATIVE_FLOAT, one.get(),
                                          H5P_DEFAULT, H5P_DEFAULT));
    if (H5Awrite(attribute.get(), H5T_NATIVE_FLOAT, &missing) < 0) return false;
  }
  return stored.valid() &&
         H5Dwrite(stored.get(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, dataset.values.data()) >= 0;
}

}  // namespace

void write_hdf5(const Path& path, const std::vector<RowsToWrite>& datasets) {
  const auto lock = lock_hdf5();
  // Built in memory, because the library does not recover from a full disk.
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_core(access.get(), size_t{1} << 22U, false);
  const Hdf5Handle creation(H5Pcreate(H5P_FILE_CREATE));
  H5Pset_obj_track_times(creation.get(), false);
  const Hdf5Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation.get(), access.get()));
  const bool built =
      file.valid() &&
      std::ranges::all_of(
          datasets, [&](const RowsToWrite& rows) { return write_dataset(file.get(), rows); }) &&
      H5Fflush(file.get(), H5F_SCOPE_LOCAL) >= 0;
  std::string image(built ? std::max<ssize_t>(0, H5Fget_file_image(file.get(), nullptr, 0)) : 0,
                    '\0');
  if (image.empty() || H5Fget_file_image(file.get(), image.data(), image.size()) < 0) {
    throw Error(fmt::format("cannot make {}: {}", path.string(), hdf5_failure()));
  }
  posix_file_system().write_text(path, image);
}

}  // namespace stint
