#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

namespace stint {

/// Keeps the files that were used last open. Any number of threads may use it at once.
template <typename File>
class OpenFiles {
 public:
  explicit OpenFiles(size_t most) : most_(most) {}

  /// Calls `open` if the file that `key` stands for is not open.
  template <typename Open>
  std::shared_ptr<const File> get(const void* key, const Open& open) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(files_, key, &Entry::first);
    if (found != files_.end()) {
      files_.splice(files_.begin(), files_, found);
    } else {
      files_.emplace_front(key, open());
      if (files_.size() > most_) files_.pop_back();
    }
    return files_.front().second;
  }

 private:
  using Entry = std::pair<const void*, std::shared_ptr<const File>>;

  size_t most_;
  std::mutex mutex_;
  /// The most recently used first.
  std::list<Entry> files_;
};

}  // namespace stint
