#include "sources/hdf5/hdf5_handle.hpp"

#include "sources/hdf5/hdf5_filters.hpp"

namespace stint {

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  if (thread_local bool quiet = false; !std::exchange(quiet, true)) {
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  if (static bool ready = false; !std::exchange(ready, true)) register_filters();
  return lock;
}

std::string hdf5_failure() {
  std::string cause = "the HDF5 library gives no reason";
  const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &cause);
  return cause;
}

Hdf5Handle open_for_reading(const std::string& path, std::string* cause) {
  const auto lock = lock_hdf5();
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  // Locks fail on some cluster file systems, and a reader has no use for one.
  H5Pset_file_locking(access.get(), false, true);
  // Whole chunks are read once each, so the library's cache of them would only take memory.
  H5Pset_cache(access.get(), 0, 1, 0, 1.0);
  Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.get()));
  if (!file.valid() && cause != nullptr) *cause = hdf5_failure();
  return file;
}

hid_t native_type(DType dtype) {
  if (dtype == DType::kFloat32) return H5T_NATIVE_FLOAT;
  if (dtype == DType::kInt32) return H5T_NATIVE_INT32;
  return dtype == DType::kInt64 ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT8;
}

}  // namespace stint
