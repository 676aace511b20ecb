#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/file_system.hpp"

namespace stint {

/// A file system in memory that knows what a power failure would leave. A file's contents last only
/// once it is synced, and a directory's names only once the directory is. Whatever is not synced
/// may or may not have reached the disk, name by name. For one thread.
class MemoryFileSystem final : public FileSystem {
 public:
  MemoryFileSystem();

  /// Called before each operation that changes something, with its name. It may throw.
  std::function<void(const std::string&)> before_change = [](const std::string&) {};
  /// Called for each sync. If it returns false, the sync does nothing.
  std::function<bool(const std::string&)> honour_sync = [](const std::string&) { return true; };

  /// Calls `check` with every disk that a power failure now could leave.
  void for_each_power_failure(const std::function<void(MemoryFileSystem&)>& check) const;

  FileKind kind(const Path& path) override;
  std::vector<std::string> list(const Path& directory) override;
  std::optional<Path> read_link(const Path& path) override;
  std::unique_ptr<ReadableFile> open(const Path& path) override;
  std::unique_ptr<WritableFile> create(const Path& path) override;
  std::unique_ptr<WritableFile> extend(const Path& path) override;
  void make_directory(const Path& path) override;
  void make_link(const Path& target, const Path& link) override;
  void rename(const Path& from, const Path& to) override;
  void remove(const Path& path) override;
  void sync_directory(const Path& path) override;

 private:
  class Writer;
  class Reader;

  struct Contents {
    std::string bytes;
    std::map<std::string, size_t> names;
  };
  struct Node {
    FileKind kind;
    Contents now;
    Contents durable;
  };

  std::optional<size_t> find(const Path& path) const;
  size_t require(const Path& path) const;
  size_t add(const Path& path, FileKind kind);
  void sync_node(size_t node, const Path& path);
  static std::vector<Contents> possible_contents(const Node& node);
  void branch(std::vector<size_t> pending, std::map<size_t, Contents>& chosen,
              const std::function<void(MemoryFileSystem&)>& check) const;

  /// The first is the root.
  std::vector<Node> nodes_;
};

}  // namespace stint
