#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace stint {

namespace detail {
struct FreeAligned {
  void operator()(void* memory) const;
};
void* allocate_zeroed(size_t bytes);
}  // namespace detail

/// Zeroed memory, aligned to a cache line, whose pages are already mapped. Some math libraries
/// round differently on misaligned data, so all that a kernel reads lives in one of these.
template <typename T>
class Buffer {
 public:
  explicit Buffer(int64_t size = 0)
      : data_(static_cast<T*>(detail::allocate_zeroed(size * sizeof(T)))), size_(size) {}

  T* data() const { return data_.get(); }
  int64_t size() const { return size_; }
  std::span<T> span() const { return {data(), static_cast<size_t>(size_)}; }

 private:
  std::unique_ptr<T, detail::FreeAligned> data_;
  int64_t size_;
};

}  // namespace stint
