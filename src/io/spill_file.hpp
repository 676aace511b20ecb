#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "io/file_system.hpp"

namespace stint {

/// Records that wait on disk until they are read back once. No file stays open, and none is synced.
class SpillFile {
 public:
  /// Its files have this name, and a number.
  explicit SpillFile(Path path) : path_(std::move(path)) {}

  /// Whole records.
  void add(Bytes records);
  /// Visits all, and removes the files. Throws at the end if storage has changed any.
  void take(size_t record_bytes, const std::function<void(std::string_view)>& visit);

 private:
  Path part(size_t number) const;

  Path path_;
  /// The good bytes of each file. After a failed write, the next goes to a new one.
  std::vector<int64_t> lengths_;
  bool can_extend_ = false;
  Checksum written_;
};

}  // namespace stint
