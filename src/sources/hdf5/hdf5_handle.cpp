#include "sources/hdf5/hdf5_handle.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "io/passing_errors.hpp"
#include "sources/hdf5/hdf5_filters.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

thread_local std::string passing_failure;

/// The library calls this after each call that fails. Its messages have the system's number.
herr_t look_for_passing_failure(hid_t stack, void* /*unused*/) {
  const auto look = [](unsigned /*depth*/, const H5E_error2_t* error, void*) -> herr_t {
    constexpr std::string_view kLabel = "errno = ";
    const std::string_view text = error->desc != nullptr ? error->desc : "";
    const size_t at = text.find(kLabel);
    if (at == std::string_view::npos) return 0;
    const auto number = parse_integer(split(text.substr(at + kLabel.size()), ',').front());
    if (is_passing(static_cast<int>(number.value_or(0))))
      passing_failure = std::generic_category().message(static_cast<int>(number.value_or(0)));
    return 0;
  };
  return H5Ewalk2(stack, H5E_WALK_UPWARD, look, nullptr);
}

H5FD_class_t plain_driver;

/// A few quick tries, since `reading_hdf5` can only do all of its work again.
template <typename Call>
void call_storage(const Call& succeeds) {
  for (std::chrono::milliseconds pause(10);; pause *= 3) {
    errno = 0;
    if (succeeds() || !is_passing(errno)) return;
    if (pause.count() > 100 || !passing_failure.empty()) break;
    std::this_thread::sleep_for(pause);
  }
  passing_failure = std::generic_category().message(errno);
}

H5FD_t* open_watched(const char* name, unsigned flags, hid_t access, haddr_t most) {
  H5FD_t* file = nullptr;
  call_storage([&] { return (file = plain_driver.open(name, flags, access, most)) != nullptr; });
  return file;
}

herr_t read_watched(H5FD_t* file, H5FD_mem_t type, hid_t transfer, haddr_t at, size_t size,
                    void* into) {
  herr_t result = 0;
  call_storage(
      [&] { return (result = plain_driver.read(file, type, transfer, at, size, into)) >= 0; });
  return result;
}

/// The library's usual driver, watched. The library takes a virtual dataset's source that does not
/// open for one that is missing, and says nothing.
hid_t register_driver() {
  const Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_sec2(access.get());
  H5FD_t* any = H5FDopen("/dev/null", H5F_ACC_RDONLY, access.get(), HADDR_UNDEF);
  if (any == nullptr) throw Error("HDF5 cannot open any file: " + hdf5_failure());
  H5FD_class_t driver = plain_driver = *any->cls;
  H5FDclose(any);
  driver.name = "stint";
  driver.terminate = nullptr;
  driver.open = open_watched;
  driver.read = read_watched;
#if H5_VERSION_GE(1, 13, 0)
  driver.value = 511;  // The last of those that are free for any use.
#endif
  return H5FDregister(&driver);
}

}  // namespace

void reading_hdf5(const std::string& path, const std::function<void()>& work) {
  thread_local bool is_inside = false;
  if (is_inside) return work();
  with_retries([&] {
    passing_failure.clear();
    is_inside = true;
    const std::exception_ptr failure = failure_of(work);
    is_inside = false;
    if (!passing_failure.empty())
      throw PassingError(fmt::format("cannot read {}: {}", path, passing_failure));
    if (failure) std::rethrow_exception(failure);
  });
}

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  if (thread_local bool quiet = false; !std::exchange(quiet, true)) {
    H5Eset_auto2(H5E_DEFAULT, look_for_passing_failure, nullptr);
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
  static const hid_t driver = register_driver();
  H5Pset_driver(access.get(), driver, nullptr);
  // Locks fail on some cluster file systems, and a reader has no use for one.
  H5Pset_file_locking(access.get(), false, true);
  // Whole chunks are read once each, so the library's cache of them would only take memory.
  H5Pset_cache(access.get(), 0, 1, 0, 1.0);
  // After a failed read, the library would serve this buffer's zeros as the data.
  H5Pset_sieve_buf_size(access.get(), 0);
  Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.get()));
  if (!file.valid() && cause != nullptr) *cause = hdf5_failure();
  return file;
}

Hdf5Handle open_file(const std::string& path) {
  std::string cause;
  Hdf5Handle file = open_for_reading(path, &cause);
  if (!file.valid()) throw InputError(fmt::format("{}: cannot be opened: {}", path, cause));
  return file;
}

hid_t native_type(DType dtype) {
  if (dtype == DType::kFloat32) return H5T_NATIVE_FLOAT;
  if (dtype == DType::kInt32) return H5T_NATIVE_INT32;
  return dtype == DType::kInt64 ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT8;
}

}  // namespace stint
