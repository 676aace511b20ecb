#pragma once

#include <hdf5.h>

#include <mutex>
#include <string>
#include <utility>

#include <optional>
#include "stint/base/tensor_spec.hpp"

namespace stint {

/// Held around every call of the library, which may be built without thread safety. It also sets
/// the library up, and keeps it from printing errors.
std::unique_lock<std::recursive_mutex> lock_hdf5();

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
    if (!valid()) return;
    const auto lock = lock_hdf5();
    H5Idec_ref(id_);
  }

  bool valid() const { return id_ >= 0; }
  hid_t get() const { return id_; }

 private:
  hid_t id_;
};

/// The innermost message of this thread's last failed HDF5 call.
std::string hdf5_failure();

/// If it fails, the handle is invalid and `cause` says why.
Hdf5Handle open_for_reading(const std::string& path, std::string* cause = nullptr);

hid_t native_type(DType dtype);

/// Names a source of a virtual dataset that cannot be opened. The library would read zeros there.
/// Nothing if all can, or if the dataset is not virtual.
std::optional<std::string> missing_virtual_source(hid_t dataset);

}  // namespace stint
