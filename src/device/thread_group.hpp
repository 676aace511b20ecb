#pragma once

#include <algorithm>
#include <cstdint>

#include "base/range.hpp"
#include "device/host_device.hpp"

/// A kernel is a struct of arguments that any device can run. It has `items()` independent items,
/// and its call operator does one of them with a group: `kGroupSize` threads on a GPU, or one
/// vectorised loop on a CPU. Members of a group never exchange values, and share no sum but of
/// integers, so the order in which they run changes no bit.
namespace stint::kernels {

/// The elements in one item of a kernel over a long vector.
inline constexpr int64_t kChunk = 4096;
inline constexpr int kWideGroup = 256;

STINT_HOST_DEVICE Range chunk(int64_t item, int64_t size) {
  return {item * kChunk, std::min(size, (item + 1) * kChunk)};
}

/// One GPU thread's part in its group.
struct GroupMember {
  int place;
  int group_size;

  /// A member gets the same indices whenever the range is the same.
  template <typename Body>
  STINT_HOST_DEVICE void for_each(Range range, Body body) const {
    for (int64_t i = range.begin + place; i < range.end; i += group_size) body(i);
  }

  /// A hint that these values are about to change, and that other ranks have read them.
  STINT_HOST_DEVICE void claim(float* /*values*/, Range /*range*/) const {}

  /// Among this member's indices.
  template <typename Test>
  STINT_HOST_DEVICE bool any(Range range, Test test) const {
    bool found = false;
    for_each(range, [&](int64_t i) { found |= test(i); });
    return found;
  }

  /// Adds to `total` how many of this member's indices pass the test.
  template <typename Test>
  STINT_HOST_DEVICE void count(Range range, int32_t* total, Test test) const {
    int32_t own = 0;
    for_each(range, [&](int64_t i) { own += test(i) ? 1 : 0; });
#ifdef __CUDA_ARCH__
    if (own != 0) atomicAdd(total, own);
#else
    *total += own;
#endif
  }
};

/// Sets a flag that other threads may set too.
STINT_HOST_DEVICE void raise_flag(uint64_t* flag) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile uint64_t*>(flag) = 1;
#else
  __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
#endif
}

/// Raises a count that other threads may raise too.
STINT_HOST_DEVICE void add_one(uint64_t* count) {
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(count), 1ULL);
#else
  __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
#endif
}

}  // namespace stint::kernels
