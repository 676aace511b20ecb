#pragma once

#include <map>
#include <mutex>

#include "io/file_system.hpp"

namespace stint {

/// Notices that a file of data has changed while a launch reads it. Any number of threads may use
/// it at once.
class FileWatch {
 public:
  /// Call it after each read. The first call for a file compares `fingerprint_of` it, and later
  /// ones its inode, size and time. Throws InputError.
  void check(const Path& file, uint64_t fingerprint);

 private:
  std::mutex mutex_;
  std::map<std::string, FileStamp> stamps_;
};

}  // namespace stint
