#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/phase.hpp"
#include "io/descriptor.hpp"
#include "io/file_system.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// A large transfer goes in pieces, so that a slow disk is not taken for a hung one.
constexpr size_t kMostPerCall = size_t{16} << 20U;

[[noreturn]] void fail(std::string_view operation, const Path& path, int error = errno) {
  throw Error(fmt::format("cannot {} {}: {}", operation, path.string(),
                          std::generic_category().message(error)));
}

/// Network file systems let signals interrupt any call.
template <typename Call>
auto retrying(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  note_progress();
  return result;
}

/// Throws if the call fails with any error but `harmless`.
template <typename Call>
void checked(std::string_view operation, const Path& path, Call call, int harmless = 0) {
  if (retrying(call) != 0 && errno != harmless) fail(operation, path);
}

Descriptor open_descriptor(const Path& path, int flags, std::string_view operation) {
  Descriptor descriptor(retrying([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); }));
  if (!descriptor.valid()) fail(operation, path);
  return descriptor;
}

class PosixWritableFile final : public WritableFile {
 public:
  explicit PosixWritableFile(const Path& path)
      : path_(path), file_(open_descriptor(path, O_WRONLY | O_CREAT | O_TRUNC, "create")) {}

  void append(Bytes bytes) override {
    while (!bytes.empty()) {
      const size_t most = std::min(bytes.size(), kMostPerCall);
      const ssize_t done = retrying([&] { return ::write(file_.get(), bytes.data(), most); });
      if (done < 0) fail("write", path_);
      bytes = bytes.subspan(done);
    }
  }

  void sync() override {
    checked("sync", path_, [&] { return ::fsync(file_.get()); });
  }

 private:
  Path path_;
  Descriptor file_;
};

class PosixReadableFile final : public ReadableFile {
 public:
  // O_NONBLOCK: opening a named pipe would otherwise wait for ever.
  explicit PosixReadableFile(const Path& path)
      : path_(path), file_(open_descriptor(path, O_RDONLY | O_NONBLOCK, "open")) {
    struct stat status{};
    if (::fstat(file_.get(), &status) != 0) fail("examine", path);
    if (!S_ISREG(status.st_mode)) throw Error(path.string() + " is not a regular file");
    size_ = status.st_size;
  }

  int64_t size() const override { return size_; }

  void read(int64_t offset, std::span<std::byte> into) const override {
    while (!into.empty()) {
      const size_t most = std::min(into.size(), kMostPerCall);
      const ssize_t done =
          retrying([&] { return ::pread(file_.get(), into.data(), most, offset); });
      if (done < 0) fail("read", path_);
      if (done == 0) throw Error(fmt::format("{} ends early, at byte {}", path_.string(), offset));
      into = into.subspan(done);
      offset += done;
    }
  }

 private:
  Path path_;
  Descriptor file_;
  int64_t size_ = 0;
};

class PosixFileSystem final : public FileSystem {
 public:
  FileKind kind(const Path& path) override {
    struct stat status{};
    if (retrying([&] { return ::lstat(path.c_str(), &status); }) != 0) {
      if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) return FileKind::kMissing;
      fail("examine", path);
    }
    if (S_ISREG(status.st_mode)) return FileKind::kFile;
    if (S_ISDIR(status.st_mode)) return FileKind::kDirectory;
    return S_ISLNK(status.st_mode) ? FileKind::kSymlink : FileKind::kOther;
  }

  std::vector<std::string> list(const Path& directory) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error && error != std::errc::no_such_file_or_directory) {
      fail("list", directory, error.value());
    }
    std::ranges::sort(names);
    return names;
  }

  std::optional<Path> read_link(const Path& path) override {
    std::error_code error;
    Path target = std::filesystem::read_symlink(path, error);
    return error ? std::nullopt : std::optional(target);
  }

  std::unique_ptr<ReadableFile> open(const Path& path) override {
    return std::make_unique<PosixReadableFile>(path);
  }

  std::unique_ptr<WritableFile> create(const Path& path) override {
    return std::make_unique<PosixWritableFile>(path);
  }

  void make_directory(const Path& path) override {
    checked("make the directory", path, [&] { return ::mkdir(path.c_str(), 0777); }, EEXIST);
  }

  void make_link(const Path& target, const Path& link) override {
    checked("make the symlink", link, [&] { return ::symlink(target.c_str(), link.c_str()); });
  }

  void rename(const Path& from, const Path& to) override {
    const std::string operation = "rename " + from.string() + " to";
    checked(operation, to, [&] { return ::rename(from.c_str(), to.c_str()); });
  }

  void remove(const Path& path) override {
    checked("remove", path, [&] { return std::remove(path.c_str()); }, ENOENT);
  }

  void sync_directory(const Path& path) override {
    const Descriptor directory = open_descriptor(path, O_RDONLY | O_DIRECTORY, "open");
    // EINVAL: this file system has no directory sync, so there is nothing more to ask of it.
    checked("sync", path, [&] { return ::fsync(directory.get()); }, EINVAL);
  }
};

}  // namespace

FileSystem& posix_file_system() {
  static PosixFileSystem file_system;
  return file_system;
}

}  // namespace stint
