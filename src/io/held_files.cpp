#include <fcntl.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

#include "io/descriptor.hpp"
#include "io/file_system.hpp"

namespace stint {
namespace {

struct HeldFiles {
  std::mutex mutex;
  std::map<Path, Descriptor> files;
};

HeldFiles& held_files() {
  static HeldFiles held;
  return held;
}

}  // namespace

bool hold_file(const Path& path) {
  constexpr size_t kMostHeld = 256;
  Descriptor file = with_retries([&] {
    Descriptor opened(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!opened.valid()) fail_with(errno, "open", path);
    return opened;
  });
  HeldFiles& held = held_files();
  const std::scoped_lock lock(held.mutex);
  if (held.files.size() >= kMostHeld) return false;
  held.files[path] = std::move(file);
  return true;
}

void release_held_files() {
  const std::scoped_lock lock(held_files().mutex);
  held_files().files.clear();
}

Path readable_path(const Path& path) {
  HeldFiles& held = held_files();
  const std::scoped_lock lock(held.mutex);
  const auto found = held.files.find(path);
  return found != held.files.end() ? Path(fmt::format("/proc/self/fd/{}", found->second.get()))
                                   : path;
}

}  // namespace stint
