#include <c10/core/CPUAllocator.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "backends/libtorch/engine/torch_start.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// Asks for huge pages for the new part of the heap, which saves page faults and TLB misses.
void advise_heap() {
  static std::atomic<char*> advised = static_cast<char*>(::sbrk(0));
  char* end = static_cast<char*>(::sbrk(0));
  if (end == advised) return;
  char* begin = advised.exchange(end);
  begin -= reinterpret_cast<uintptr_t>(begin) % ::getpagesize();
  if (begin < end) ::madvise(begin, end - begin, MADV_HUGEPAGE);
}

/// Aligns by hand. libtorch's own allocator calls posix_memalign, which in glibc asks for more than
/// it keeps and so cannot reuse the hole that it left: beside other allocations the heap then grows
/// by a tensor per step.
class TensorAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    constexpr size_t kAlignment = 64;
    if (bytes == 0) return {nullptr, nullptr, release, c10::DeviceType::CPU};
    auto* raw = static_cast<unsigned char*>(std::malloc(bytes + kAlignment));
    if (raw == nullptr) {
      throw OutOfMemory(fmt::format("out of memory: cannot allocate a tensor of {}",
                                    rounded_size_text(static_cast<int64_t>(bytes))));
    }
    advise_heap();
    const size_t gap = kAlignment - (reinterpret_cast<uintptr_t>(raw) % kAlignment);
    raw[gap - 1] = static_cast<unsigned char>(gap);
    return {raw + gap, raw + gap, release, c10::DeviceType::CPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void release(void* data) {
    auto* aligned = static_cast<unsigned char*>(data);
    if (aligned != nullptr) std::free(aligned - aligned[-1]);
  }
};

}  // namespace

void install_tensor_allocator() {
  static TensorAllocator allocator;
  c10::SetCPUAllocator(&allocator);
  // Each step needs what the last one freed. Pages returned to the OS would fault again.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  // The heap grows ahead of need, so that `advise_heap` reaches pages before their first use.
  mallopt(M_TOP_PAD, 16 << 20);
  // With fast bins, each large request would first merge all the small blocks that were freed.
  mallopt(M_MXFAST, 0);
}

}  // namespace stint
