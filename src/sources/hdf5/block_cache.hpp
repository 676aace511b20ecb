#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

namespace stint {

/// Keeps the blocks of bytes that were used last. A thread that needs a missing block loads it,
/// while other threads go on with theirs.
class BlockCache {
 public:
  using Visit = std::function<void(std::span<std::byte>)>;

  explicit BlockCache(int64_t capacity_bytes) : capacity_(capacity_bytes) {}

  /// Calls `use` with the block, after `load` has filled it if it was missing.
  void with_block(int64_t key, int64_t size, const Visit& load, const Visit& use);

 private:
  struct Block {
    int64_t key = 0;
    int64_t size = 0;
    std::mutex in_use;
    bool loaded = false;
    std::vector<std::byte> bytes;
  };
  using List = std::list<std::shared_ptr<Block>>;

  std::shared_ptr<Block> find_or_add(int64_t key, int64_t size);

  int64_t capacity_;
  std::mutex mutex_;
  int64_t held_ = 0;
  /// The most recently used first.
  List blocks_;
  std::unordered_map<int64_t, List::iterator> by_key_;
};

}  // namespace stint
