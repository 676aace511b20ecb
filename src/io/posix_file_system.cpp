#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "base/phase.hpp"
#include "io/descriptor.hpp"
#include "io/file_system.hpp"

namespace stint {
namespace {

/// A large transfer goes in pieces, so that a slow disk is not taken for a hung one.
constexpr size_t kMostPerCall = size_t{16} << 20U;

/// Network file systems let signals interrupt any call.
template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  note_progress();
  return result;
}

/// For a call that may be repeated. Returns false if it has failed with a `harmless` error.
template <typename Call>
bool checked(std::string_view operation, const Path& path, Call call,
             std::initializer_list<int> harmless = {}) {
  return with_retries([&] {
    if (uninterrupted(call) >= 0) return true;
    if (std::ranges::count(harmless, errno) == 0) fail_with(errno, operation, path);
    return false;
  });
}

Descriptor open_descriptor(const Path& path, int flags, std::string_view operation) {
  const Path real = (flags & O_ACCMODE) == O_RDONLY ? readable_path(path) : path;
  int descriptor = -1;
  checked(operation, path,
          [&] { return descriptor = ::open(real.c_str(), flags | O_CLOEXEC, 0666); });
  return Descriptor(descriptor);
}

/// Nothing if it is missing.
std::optional<struct stat> status_at(const Path& path, bool follows_links) {
  const Path real = readable_path(path);
  struct stat status{};
  const auto look = [&] {
    return follows_links || real != path ? ::stat(real.c_str(), &status)
                                         : ::lstat(path.c_str(), &status);
  };
  return checked("examine", path, look, {ENOENT, ENOTDIR}) ? std::optional(status) : std::nullopt;
}

class PosixWritableFile final : public WritableFile {
 public:
  PosixWritableFile(const Path& path, int flags)
      : path_(path), file_(open_descriptor(path, O_WRONLY | flags, "create")) {}

  void append(Bytes bytes) override {
    while (!bytes.empty()) {
      const size_t most = std::min(bytes.size(), kMostPerCall);
      const ssize_t done = uninterrupted([&] { return ::write(file_.get(), bytes.data(), most); });
      if (done < 0) fail_with(errno, "write", path_);
      bytes = bytes.subspan(done);
    }
  }

  void sync() override {
    if (uninterrupted([&] { return ::fsync(file_.get()); }) != 0) fail_with(errno, "sync", path_);
  }

  void write_behind() override { ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED); }

  void close() override {
    if (::close(file_.release()) != 0 && errno != EINTR) fail_with(errno, "close", path_);
  }

 private:
  Path path_;
  Descriptor file_;
};

class PosixReadableFile final : public ReadableFile {
 public:
  explicit PosixReadableFile(Path path) : path_(std::move(path)), file_(open(status_)) {
    if (!S_ISREG(status_.st_mode)) throw Error(path_.string() + " is not a regular file");
  }

  int64_t size() const override { return status_.st_size; }

  void read(int64_t offset, std::span<std::byte> into) const override {
    while (!into.empty()) {
      const size_t most = std::min(into.size(), kMostPerCall);
      bool has_failed = false;
      const ssize_t done = with_retries([&] {
        if (std::exchange(has_failed, true)) reopen();
        const ssize_t count =
            uninterrupted([&] { return ::pread(file_.get(), into.data(), most, offset); });
        if (count < 0) fail_with(errno, "read", path_);
        return count;
      });
      if (done == 0) throw Error(fmt::format("{} ends early, at byte {}", path_.string(), offset));
      into = into.subspan(done);
      offset += done;
    }
  }

 private:
  Descriptor open(struct stat& status) const {
    // O_NONBLOCK: opening a named pipe would otherwise wait for ever.
    Descriptor file = open_descriptor(path_, O_RDONLY | O_NONBLOCK, "open");
    checked("examine", path_, [&] { return ::fstat(file.get(), &status); });
    return file;
  }

  /// A stale handle stays stale. Other threads may be reading, so the number is kept.
  void reopen() const {
    failure_of([&] {
      struct stat status{};
      const Descriptor fresh = open(status);
      if (status.st_ino == status_.st_ino && status.st_size >= status_.st_size)
        ::dup3(fresh.get(), file_.get(), O_CLOEXEC);
    });
  }

  Path path_;
  struct stat status_{};
  Descriptor file_;
};

std::vector<std::string> names_in(const Path& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(::opendir(directory.c_str()), ::closedir);
  std::vector<std::string> names;
  for (errno = open ? 0 : errno; open; errno = 0) {
    const dirent* entry = ::readdir(open.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0 && errno != ENOENT) fail_with(errno, "list", directory);
  return names;
}

class PosixFileSystem final : public FileSystem {
 public:
  FileKind kind(const Path& path) override {
    const auto status = status_at(path, /*follows_links=*/false);
    if (!status) return FileKind::kMissing;
    if (S_ISREG(status->st_mode)) return FileKind::kFile;
    if (S_ISDIR(status->st_mode)) return FileKind::kDirectory;
    return S_ISLNK(status->st_mode) ? FileKind::kSymlink : FileKind::kOther;
  }

  std::vector<std::string> list(const Path& directory) override {
    std::vector<std::string> names = with_retries([&] { return names_in(directory); });
    std::ranges::sort(names);
    return names;
  }

  std::optional<Path> read_link(const Path& path) override {
    std::array<char, PATH_MAX + 1> target{};
    const auto read = [&] { return ::readlink(path.c_str(), target.data(), PATH_MAX); };
    if (!checked("read the symlink", path, read, {EINVAL, ENOENT, ENOTDIR})) return std::nullopt;
    return target.data();
  }

  std::unique_ptr<ReadableFile> open(const Path& path) override {
    return std::make_unique<PosixReadableFile>(path);
  }

  std::unique_ptr<WritableFile> create(const Path& path) override {
    return std::make_unique<PosixWritableFile>(path, O_CREAT | O_TRUNC);
  }

  std::unique_ptr<WritableFile> extend(const Path& path) override {
    return std::make_unique<PosixWritableFile>(path, O_APPEND);
  }

  void make_directory(const Path& path) override {
    checked("make the directory", path, [&] { return ::mkdir(path.c_str(), 0777); }, {EEXIST});
  }

  // After a lost reply NFS makes a change again, and reports the failure of that.

  void make_link(const Path& target, const Path& link) override {
    const auto make = [&] { return ::symlink(target.c_str(), link.c_str()); };
    if (!checked("make the symlink", link, make, {EEXIST}) && read_link(link) != target)
      fail_with(EEXIST, "make the symlink", link);
  }

  void rename(const Path& from, const Path& to) override {
    const auto moved = status_at(from, /*follows_links=*/false);
    with_retries([&] {
      if (uninterrupted([&] { return ::rename(from.c_str(), to.c_str()); }) == 0) return;
      const int error = errno;
      const auto there = status_at(to, /*follows_links=*/false);
      if (moved && there && moved->st_ino == there->st_ino) return;
      const std::string operation = "rename " + from.string() + " to";
      // On BeeGFS, a reader has it open.
      if (error == EBUSY)
        throw PassingError(fmt::format("cannot {} {}: it is in use", operation, to.string()));
      fail_with(error, operation, to);
    });
  }

  void remove(const Path& path) override {
    checked("remove", path, [&] { return std::remove(path.c_str()); }, {ENOENT});
  }

  void sync_directory(const Path& path) override {
    const Descriptor directory = open_descriptor(path, O_RDONLY | O_DIRECTORY, "open");
    // EINVAL: this file system has no directory sync, so there is nothing more to ask of it.
    checked("sync", path, [&] { return ::fsync(directory.get()); }, {EINVAL});
  }
};

mode_t type_behind(const Path& path) {
  const auto status = status_at(path, /*follows_links=*/true);
  return status ? status->st_mode & S_IFMT : 0;
}

}  // namespace

FileSystem& posix_file_system() {
  static PosixFileSystem file_system;
  return file_system;
}

std::optional<FileStamp> stamp_of(const Path& path) {
  const auto status = status_at(path, /*follows_links=*/true);
  if (!status) return std::nullopt;
  return FileStamp{status->st_dev, status->st_ino, status->st_size,
                   (status->st_mtim.tv_sec * 1'000'000'000) + status->st_mtim.tv_nsec};
}

Path real_path(const Path& path) {
  return with_retries([&] {
    std::error_code error;
    Path real = std::filesystem::weakly_canonical(path, error);
    if (is_passing(error.value())) fail_with(error.value(), "examine", path);
    if (error)
      throw InputError(fmt::format("cannot examine {}: {}", path.string(), error.message()));
    return real;
  });
}

bool leads_anywhere(const Path& path) { return type_behind(path) != 0; }
bool is_folder(const Path& path) { return type_behind(path) == S_IFDIR; }
bool is_plain_file(const Path& path) { return type_behind(path) == S_IFREG; }

}  // namespace stint
