#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/checksum.hpp"
#include "io/passing_errors.hpp"

namespace stint {

using Path = std::filesystem::path;

class WritableFile {
 public:
  virtual ~WritableFile() = default;

  virtual void append(Bytes bytes) = 0;
  /// Makes the contents durable, though not the file's name. May run beside `append`.
  virtual void sync() = 0;
  /// Only advice: start to write out what was appended, and free the cache of what is out.
  virtual void write_behind() {}
  /// Nothing may follow it. BeeGFS moves no open file to another directory.
  virtual void close() {}

  void finish() {
    sync();
    close();
  }
};

class ReadableFile {
 public:
  virtual ~ReadableFile() = default;

  virtual int64_t size() const = 0;
  /// Fills `into`, or throws.
  virtual void read(int64_t offset, std::span<std::byte> into) const = 0;
};

enum class FileKind { kMissing, kFile, kDirectory, kSymlink, kOther };

/// The operations on a run directory, behind an interface so that a test can cut the power between
/// any two. Thread-safe. Failures throw Error, naming the operation and the path. A PassingError
/// has been tried again already, except one from a file that is being written: nobody knows then
/// what the file holds, so write it anew.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Does not follow a final symlink.
  virtual FileKind kind(const Path& path) = 0;
  /// Sorted names; none if the directory is missing.
  virtual std::vector<std::string> list(const Path& directory) = 0;
  /// Nothing if `path` is not a symlink.
  virtual std::optional<Path> read_link(const Path& path) = 0;
  virtual std::unique_ptr<ReadableFile> open(const Path& path) = 0;

  /// Empties the file if it exists.
  virtual std::unique_ptr<WritableFile> create(const Path& path) = 0;
  /// Of a file that exists.
  virtual std::unique_ptr<WritableFile> extend(const Path& path) = 0;
  /// Succeeds if it exists. Never makes a parent: a fenced owner must not bring its directory back.
  virtual void make_directory(const Path& path) = 0;
  /// Succeeds if that very link exists.
  virtual void make_link(const Path& target, const Path& link) = 0;
  /// Atomic. Replaces a file or a symlink, and on some file systems an empty directory.
  virtual void rename(const Path& from, const Path& to) = 0;
  /// Removes a file, a symlink or an empty directory. Succeeds if it is missing.
  virtual void remove(const Path& path) = 0;
  /// Makes the directory's names durable.
  virtual void sync_directory(const Path& path) = 0;

  bool exists(const Path& path) { return kind(path) != FileKind::kMissing; }
  /// Where `path` leads if it is a symlink, else `path`, with no slash at the end.
  Path follow_link(Path path);
  /// Refuses a file larger than `limit` bytes before it allocates.
  std::string read_text(const Path& path, int64_t limit);
  /// A file of a few words. Empty if it is missing, forbidden or long. It is opened anew each
  /// time, which is what makes NFS fetch it again.
  std::string read_note(const Path& path);
  /// Creates, fills, syncs and closes. After a PassingError it calls `fill` again.
  void write(const Path& path, const std::function<void(WritableFile&)>& fill);
  void write_text(const Path& path, std::string_view text);
  /// Makes the missing parents too, durably.
  void make_directories(const Path& path);
  /// Does not follow symlinks.
  void remove_tree(const Path& path);
};

/// The operating system's file system.
FileSystem& posix_file_system();

/// These follow symlinks. Unlike the standard library's, they try again after a PassingError.
bool leads_anywhere(const Path& path);
bool is_folder(const Path& path);
bool is_plain_file(const Path& path);

/// With its symlinks followed, as far as it exists. A failure that does not pass is an InputError.
Path real_path(const Path& path);

/// What changes when a file is replaced or written to.
struct FileStamp {
  uint64_t device;
  uint64_t inode;
  int64_t size;
  int64_t nanoseconds;

  bool operator==(const FileStamp&) const = default;
};

/// Nothing if it is missing.
std::optional<FileStamp> stamp_of(const Path& path);

/// Keeps a file readable under its path in this process, even after another job has removed it.
/// Returns false if too many are held.
bool hold_file(const Path& path);
void release_held_files();
/// For a reader that does not go through `posix_file_system`.
Path readable_path(const Path& path);

/// Reads a whole file in pieces of bounded size.
template <typename Visit>
void for_each_piece(const ReadableFile& file, Visit visit) {
  constexpr int64_t kPiece = int64_t{1} << 18U;
  std::vector<std::byte> buffer(std::min(kPiece, file.size()));
  for (int64_t offset = 0; offset < file.size(); offset += kPiece) {
    const auto piece = std::span(buffer).first(std::min(kPiece, file.size() - offset));
    file.read(offset, piece);
    visit(Bytes(piece));
  }
}

std::string checksum_of(const ReadableFile& file);

/// Opens a file of the user's data. Failing to open or to read it throws InputError.
std::unique_ptr<ReadableFile> open_input(const Path& path);

}  // namespace stint
