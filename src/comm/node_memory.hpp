#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "comm/communicator.hpp"

namespace stint {

/// Zeroed memory that the ranks of one node share. It has no name in any file system, so a kill
/// leaks nothing and a small /dev/shm does not limit it. Where ranks cannot see each other's
/// processes, as in separate containers, each gets private memory instead.
class NodeMemory {
 public:
  /// Collective over `node`. Call `check` afterwards.
  NodeMemory(const Communicator& node, int64_t bytes);
  ~NodeMemory();
  NodeMemory(const NodeMemory&) = delete;
  NodeMemory& operator=(const NodeMemory&) = delete;

  /// Throws if this rank got no memory.
  void check() const;
  /// The same on every rank of the node.
  bool shared() const { return shared_; }
  std::span<std::byte> span() const { return {static_cast<std::byte*>(address_), bytes_}; }

 private:
  size_t bytes_;
  void* address_ = nullptr;
  bool shared_ = false;
};

}  // namespace stint
