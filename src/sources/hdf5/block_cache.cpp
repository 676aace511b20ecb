#include "sources/hdf5/block_cache.hpp"

namespace stint {

void BlockCache::with_block(int64_t key, int64_t size, const Visit& load, const Visit& use) {
  const auto block = find_or_add(key, size);
  const std::scoped_lock lock(block->in_use);
  if (!block->loaded) {
    block->bytes.resize(size);
    load(block->bytes);
    block->loaded = true;
  }
  use(block->bytes);
}

std::shared_ptr<BlockCache::Block> BlockCache::find_or_add(int64_t key, int64_t size) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    blocks_.splice(blocks_.begin(), blocks_, found->second);
    return blocks_.front();
  }
  auto block = std::make_shared<Block>();
  block->key = key;
  block->size = size;
  for (held_ += size; held_ > capacity_ && !blocks_.empty(); blocks_.pop_back()) {
    Block& oldest = *blocks_.back();
    held_ -= oldest.size;
    by_key_.erase(oldest.key);
    // Memory that one thread frees may not come back to the next that asks, so pass it on by hand.
    if (blocks_.back().use_count() == 1 && oldest.size == size) {
      const std::scoped_lock after_last_reader(oldest.in_use);
      block->bytes.swap(oldest.bytes);
    }
  }
  blocks_.push_front(block);
  by_key_[key] = blocks_.begin();
  return block;
}

}  // namespace stint
