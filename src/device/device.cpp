
#include "device/device.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {

Memory allocate_on_host(size_t bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kHugePage = size_t{2} << 20U;
  const size_t alignment = bytes >= kHugePage / 4 ? kHugePage : kCacheLine;
  const size_t rounded = (std::max<size_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  void* memory = std::aligned_alloc(alignment, rounded);
  if (memory == nullptr) {
    throw OutOfMemory(fmt::format("out of memory: cannot allocate {}",
                                  rounded_size_text(static_cast<int64_t>(bytes))));
  }
  // Only a hint. Copies between ranks pin every page that they touch, so large pages pay.
  // A large buffer's last page is not worth the memory that rounding it up would take.
  if (alignment == kHugePage) ::madvise(memory, bytes < kHugePage ? rounded : bytes, MADV_HUGEPAGE);
  return {std::memset(memory, 0, bytes), [](void* own) { std::free(own); }};
}

void Device::on_host(std::span<std::byte> memory,
                     const std::function<void(std::span<std::byte>)>& use) {
  if (!is_gpu()) return use(memory);
  const Buffer<std::byte> host(std::ssize(memory));
  copy(memory, host.span());
  synchronise();
  use(host.span());
  copy(host.span(), memory);
  synchronise();
}

}  // namespace stint
