#pragma once

#include <hdf5.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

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

/// Runs `work` again if storage has failed under any call of the library in it, since the library's
/// answer may then have passed for a missing dataset or attribute.
void reading_hdf5(const std::string& path, const std::function<void()>& work);

/// The innermost message of this thread's last failed HDF5 call.
std::string hdf5_failure();

/// If it fails, the handle is invalid and `cause` says why.
Hdf5Handle open_for_reading(const std::string& path, std::string* cause = nullptr);

/// Throws InputError if it fails.
Hdf5Handle open_file(const std::string& path);

hid_t native_type(DType dtype);

}  // namespace stint
