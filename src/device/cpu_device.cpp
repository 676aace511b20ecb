#include <omp.h>

#include <cstring>

#include "device/cpu.hpp"
#include "device/device.hpp"
#include "device/vectorised.hpp"

namespace stint {
namespace {

/// The CPU's thread group: one vectorised loop.
struct VectorLoop {
  template <typename Body>
  void for_each(Range range, Body body) const {
#pragma omp simd
    for (int64_t i = range.begin; i < range.end; ++i) body(i);
  }

  /// A store to a cache line that another core has read must first invalidate that core's copy. One
  /// store per line overlaps those waits. A prefetch would do nothing, since the line is present.
  void claim(volatile float* values, Range range) const {
    constexpr int64_t kLine = 16;
    for (int64_t i = range.begin; i < range.end; i += kLine) values[i] = float{values[i]};
  }

  template <typename Test>
  bool any(Range range, Test test) const {
    uint32_t found = 0;
    for (int64_t i = range.begin; i < range.end; ++i) found |= test(i) ? 1 : 0;
    return found != 0;
  }

  template <typename Test>
  void count(Range range, int32_t* total, Test test) const {
    int32_t own = 0;
    for (int64_t i = range.begin; i < range.end; ++i) own += test(i) ? 1 : 0;
    *total += own;
  }
};

void run_items(const Kernel& kernel, Range items) {
  const auto run = [items](const auto& held) {
    vectorised([&held, items] {
      for (int64_t item = items.begin; item < items.end; ++item) held(item, VectorLoop{});
    });
  };
  std::visit(run, kernel);
}

class ReachedEvent final : public Event {
 public:
  void record(Stream /*stream*/) override {}
  void hold(Stream /*stream*/) const override {}
  void wait() const override {}
};

class CpuDevice final : public Device {
 public:
  int gpu_index() const override { return -1; }
  std::string kind() const override { return processor_kind(); }

  void run(const Kernel& kernel) override {
    constexpr int64_t kLeastToShare = 4096;
    const auto [items, group] = std::visit(
        [](const auto& held) { return std::pair(held.items(), held.kGroupSize); }, kernel);
    if (items * group < kLeastToShare || omp_get_max_threads() == 1)
      return run_items(kernel, {0, items});
    const int64_t count = items;
#pragma omp parallel
    run_items(kernel, deal(count, omp_get_num_threads(), omp_get_thread_num()));
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<ReachedEvent>(); }
  void order(Stream /*first*/, Stream /*then*/) override {}
  void synchronise() override {}
  void* native(Stream /*stream*/) const override { return nullptr; }

 private:
  Memory allocate(size_t bytes, Place /*place*/) override { return allocate_on_host(bytes); }

  void copy_bytes(const void* from, void* to, size_t bytes, Stream /*stream*/) override {
    std::memcpy(to, from, bytes);
  }

  void zero_bytes(void* to, size_t bytes) override { std::memset(to, 0, bytes); }
};

}  // namespace

Device& cpu_device() {
  static CpuDevice device;
  return device;
}

}  // namespace stint
