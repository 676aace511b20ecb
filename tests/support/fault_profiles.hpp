// The ways of a network file system, which fault_shim.cpp plays under some folders of a local one.
// Each process is a client of its own. `Storage` in jobs.py sets the variables.

#pragma once

#include <dlfcn.h>

#include <functional>
#include <string>

namespace faults {

std::string setting(const char* name);

/// The C library's own function.
template <typename Result, typename... Args>
Result real(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(::dlsym(RTLD_NEXT, name))(args...);
}

std::string path_of(int descriptor);

struct Call {
  std::string operation;
  std::string path;
  /// Of a rename.
  std::string from = {};
  int descriptor = -1;
};

/// Makes the call on a path, and returns -1 with errno set if it fails.
using Work = std::function<long(const char* path)>;

/// Does the work as FAULT_PROFILE would, if the path lies under one of FAULT_ROOTS.
long play(const Call& call, const Work& work);

/// Whether the server never gets this write. The next fsync or close then fails.
bool loses_write(const Call& call);

}  // namespace faults
