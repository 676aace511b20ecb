#include "sources/common/file_watch.hpp"

#include "sources/common/format.hpp"

namespace stint {

void FileWatch::check(const Path& file, uint64_t fingerprint) {
  std::optional<FileStamp> stamp = stamp_of(file);
  // A file system that is mounted again gets another number.
  if (stamp) stamp->device = 0;
  const std::scoped_lock lock(mutex_);
  const auto known = stamps_.find(file.native());
  if (stamp &&
      (known != stamps_.end() ? known->second == stamp : fingerprint_of(file) == fingerprint)) {
    stamps_.emplace(file.native(), *stamp);
    return;
  }
  throw InputError(
      file.string() +
      " was rewritten, replaced or removed while this launch read it. Put the old file "
      "back, or go on with --allow-change data");
}

}  // namespace stint
