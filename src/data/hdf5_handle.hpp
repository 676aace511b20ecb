#pragma once

#include <hdf5.h>

#include <string>
#include <utility>

namespace stint {

/// Owns one HDF5 identifier of any kind. A failed call's result gives an invalid handle.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Hdf5Handle& operator=(Hdf5Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Hdf5Handle() {
    if (valid()) H5Idec_ref(id_);
  }

  bool valid() const { return id_ >= 0; }
  hid_t get() const { return id_; }

 private:
  hid_t id_;
};

/// The innermost message of this thread's last failed HDF5 call.
inline std::string hdf5_failure() {
  std::string cause = "the HDF5 library gives no reason";
  const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &cause);
  return cause;
}

/// If it fails, the handle is invalid and `cause` says why.
inline Hdf5Handle open_for_reading(const std::string& path, std::string* cause = nullptr) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  // Locks fail on some cluster file systems, and a reader has no use for one.
  H5Pset_file_locking(access.get(), false, true);
  Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.get()));
  if (!file.valid() && cause != nullptr) *cause = hdf5_failure();
  return file;
}

}  // namespace stint
