#include "support/memory_file_system.hpp"

#include <cstring>

#include "stint/base/error.hpp"

namespace stint {

class MemoryFileSystem::Writer final : public WritableFile {
 public:
  Writer(MemoryFileSystem& files, size_t node, Path path)
      : files_(files), node_(node), path_(std::move(path)) {}

  void append(Bytes bytes) override {
    files_.before_change("append " + path_.string());
    files_.nodes_[node_].now.bytes.append(reinterpret_cast<const char*>(bytes.data()),
                                          bytes.size());
  }
  void sync() override { files_.sync_node(node_, path_); }

 private:
  MemoryFileSystem& files_;
  size_t node_;
  Path path_;
};

class MemoryFileSystem::Reader final : public ReadableFile {
 public:
  explicit Reader(std::string bytes) : bytes_(std::move(bytes)) {}

  int64_t size() const override { return std::ssize(bytes_); }
  void read(int64_t offset, std::span<std::byte> into) const override {
    if (offset + std::ssize(into) > size()) throw Error("read past the end");
    std::ranges::copy(bytes_of(bytes_).subspan(offset, into.size()), into.begin());
  }

 private:
  std::string bytes_;
};

MemoryFileSystem::MemoryFileSystem() : nodes_{{FileKind::kDirectory, {}, {}}} {}

std::optional<size_t> MemoryFileSystem::find(const Path& path) const {
  std::vector<size_t> trail{0};
  for (const Path& part : path.relative_path()) {
    const auto& names = nodes_[trail.back()].now.names;
    if (part == "..") {
      trail.pop_back();
    } else if (names.contains(part)) {
      trail.push_back(names.at(part));
    } else {
      return std::nullopt;
    }
  }
  return trail.back();
}

size_t MemoryFileSystem::require(const Path& path) const {
  const auto node = find(path);
  if (!node) throw Error("no such file: " + path.string());
  return *node;
}

size_t MemoryFileSystem::add(const Path& path, FileKind kind) {
  before_change("make " + path.string());
  nodes_[require(path.parent_path())].now.names[path.filename()] = nodes_.size();
  nodes_.push_back({kind, {}, {}});
  return nodes_.size() - 1;
}

void MemoryFileSystem::sync_node(size_t node, const Path& path) {
  before_change("sync " + path.string());
  if (honour_sync(path.string())) nodes_[node].durable = nodes_[node].now;
}

FileKind MemoryFileSystem::kind(const Path& path) {
  const auto node = find(path);
  return node ? nodes_[*node].kind : FileKind::kMissing;
}

std::vector<std::string> MemoryFileSystem::list(const Path& directory) {
  std::vector<std::string> names;
  if (!exists(directory)) return names;
  for (const auto& [name, node] : nodes_[require(directory)].now.names) names.push_back(name);
  return names;
}

std::optional<Path> MemoryFileSystem::read_link(const Path& path) {
  if (kind(path) != FileKind::kSymlink) return std::nullopt;
  return nodes_[require(path)].now.bytes;
}

std::unique_ptr<ReadableFile> MemoryFileSystem::open(const Path& path) {
  return std::make_unique<Reader>(nodes_[require(path)].now.bytes);
}

std::unique_ptr<WritableFile> MemoryFileSystem::create(const Path& path) {
  return std::make_unique<Writer>(*this, add(path, FileKind::kFile), path);
}

std::unique_ptr<WritableFile> MemoryFileSystem::extend(const Path& path) {
  return std::make_unique<Writer>(*this, require(path), path);
}

void MemoryFileSystem::make_directory(const Path& path) {
  if (!exists(path)) add(path, FileKind::kDirectory);
}

void MemoryFileSystem::make_link(const Path& target, const Path& link) {
  Node& node = nodes_[add(link, FileKind::kSymlink)];
  node.now.bytes = node.durable.bytes = target.string();
}

void MemoryFileSystem::rename(const Path& from, const Path& to) {
  before_change("rename " + from.string());
  if (!list(to).empty()) throw Error("not empty: " + to.string());
  const size_t node = require(from);
  nodes_[require(to.parent_path())].now.names[to.filename()] = node;
  nodes_[require(from.parent_path())].now.names.erase(from.filename());
}

void MemoryFileSystem::remove(const Path& path) {
  if (!exists(path)) return;
  before_change("remove " + path.string());
  if (!list(path).empty()) throw Error("not empty: " + path.string());
  nodes_[require(path.parent_path())].now.names.erase(path.filename());
}

void MemoryFileSystem::sync_directory(const Path& path) { sync_node(require(path), path); }

void MemoryFileSystem::for_each_power_failure(
    const std::function<void(MemoryFileSystem&)>& check) const {
  std::map<size_t, Contents> chosen;
  branch({0}, chosen, check);
}

std::vector<MemoryFileSystem::Contents> MemoryFileSystem::possible_contents(const Node& node) {
  if (node.now.bytes != node.durable.bytes) return {node.durable, node.now};
  std::vector<Contents> all{node.durable};
  const auto fork = [&](auto change) {
    for (size_t i = 0, count = all.size(); i < count; ++i)
      change(all.emplace_back(Contents(all[i])));
  };
  for (const auto& entry : node.now.names) {
    const auto old = node.durable.names.find(entry.first);
    if (old != node.durable.names.end() && *old == entry) continue;
    fork([&](Contents& contents) { contents.names[entry.first] = entry.second; });
  }
  for (const auto& entry : node.durable.names) {
    if (node.now.names.contains(entry.first)) continue;
    fork([&](Contents& contents) { contents.names.erase(entry.first); });
  }
  return all;
}

/// Walks down from the root, and forks at each node that has something unsynced.
void MemoryFileSystem::branch(std::vector<size_t> pending, std::map<size_t, Contents>& chosen,
                              const std::function<void(MemoryFileSystem&)>& check) const {
  std::erase_if(pending, [&](size_t index) { return chosen.contains(index); });
  if (pending.empty()) {
    MemoryFileSystem disk;
    disk.nodes_.resize(nodes_.size(), {FileKind::kOther, {}, {}});
    for (const auto& [index, contents] : chosen)
      disk.nodes_[index] = {nodes_[index].kind, contents, {}};
    return check(disk);
  }
  const size_t index = pending.back();
  for (const Contents& contents : possible_contents(nodes_[index])) {
    chosen[index] = contents;
    std::vector<size_t> rest = pending;
    for (const auto& [name, child] : contents.names) rest.push_back(child);
    branch(rest, chosen, check);
  }
  chosen.erase(index);
}

}  // namespace stint
