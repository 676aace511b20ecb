#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/range.hpp"

namespace stint {

using Memory = std::unique_ptr<void, void (*)(void*)>;

/// Zeroed, aligned to a cache line, and with its pages already mapped.
Memory allocate_on_host(size_t bytes);

/// Zeroed and aligned memory, on the host unless a Device made it. Some math libraries round
/// differently on misaligned data, so all that a kernel reads lives in one of these.
template <typename T>
class Buffer {
 public:
  explicit Buffer(int64_t size = 0) : Buffer(allocate_on_host(size * sizeof(T)), size) {}
  Buffer(Memory memory, int64_t size) : memory_(std::move(memory)), size_(size) {}
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() = default;

  T* data() const { return static_cast<T*>(memory_.get()); }
  int64_t size() const { return size_; }
  std::span<T> span() const { return {data(), static_cast<size_t>(size_)}; }
  /// Keeps the memory alive after the buffer.
  const std::shared_ptr<void>& shared() const { return memory_; }

 private:
  std::shared_ptr<void> memory_;
  int64_t size_;
};

/// The elements of `values` in `range`.
template <typename T>
std::span<T> part_of(std::span<T> values, Range range) {
  return values.subspan(range.begin, range.size());
}

}  // namespace stint
