#pragma once

#include <array>
#include <cstdint>

#include "device/elementwise.hpp"
#include "device/thread_group.hpp"

/// Kernels over plain vectors. See thread_group.hpp.
namespace stint::kernels {

/// `to = a + b`, where `to` may be either.
struct Sum {
  const float* a;
  const float* b;
  float* to;
};

/// Sums of `size` elements each, in order, so that one may take another's result.
struct OrderedSums {
  static constexpr int kGroupSize = kWideGroup;
  static constexpr int kMost = 32;

  std::array<Sum, kMost> sums;
  int count;
  int64_t size;

  int64_t items() const { return divide_up(size, kChunk); }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    for (int k = 0; k < count; ++k) {
      const Sum sum = sums[k];
      group.for_each(chunk(item, size), [sum](int64_t i) { sum.to[i] = sum.a[i] + sum.b[i]; });
    }
  }
};

/// Raises the flag if a value is NaN or infinite.
struct FiniteCheck {
  static constexpr int kGroupSize = kWideGroup;

  const float* values;
  int64_t size;
  uint64_t* flag;

  int64_t items() const { return divide_up(size, kChunk); }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    if (group.any(chunk(item, size), [in = values](int64_t i) { return !is_finite(in[i]); }))
      raise_flag(flag);
  }
};

/// Divides by 255.
struct UnitFloats {
  static constexpr int kGroupSize = kWideGroup;

  const uint8_t* bytes;
  float* floats;
  int64_t size;

  int64_t items() const { return divide_up(size, kChunk); }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    group.for_each(chunk(item, size), [in = bytes, out = floats](int64_t i) {
      out[i] = static_cast<float>(in[i]) / 255.0F;
    });
  }
};

struct ChannelNorm {
  float mean;
  float deviation;

  bool operator==(const ChannelNorm&) const = default;
};

/// Divides by 255, and normalises each channel. The bytes are (samples, channels, pixels).
struct NormalisedFloats {
  static constexpr int kGroupSize = kWideGroup;

  const uint8_t* bytes;
  float* floats;
  int64_t planes;
  int64_t pixels;
  const ChannelNorm* norms;
  int64_t channels;

  int64_t items() const { return planes * chunks_per_plane(); }
  STINT_HOST_DEVICE int64_t chunks_per_plane() const { return (pixels + kChunk - 1) / kChunk; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    const int64_t plane = item / chunks_per_plane();
    const ChannelNorm norm = norms[plane % channels];
    group.for_each(
        chunk(item % chunks_per_plane(), pixels),
        [norm, in = bytes + (plane * pixels), out = floats + (plane * pixels)](int64_t i) {
          out[i] = ((static_cast<float>(in[i]) / 255.0F) - norm.mean) / norm.deviation;
        });
  }
};

struct CopyUnlessSkipped {
  static constexpr int kGroupSize = kWideGroup;

  const int64_t* from;
  int64_t* to;
  int64_t size;
  const uint64_t* skip;

  int64_t items() const { return divide_up(size, kChunk); }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    if (*skip == 0) group.for_each(chunk(item, size), [this](int64_t i) { to[i] = from[i]; });
  }
};

/// Moves an exponential average towards the weights.
struct MovingAverage {
  static constexpr int kGroupSize = kWideGroup;

  const float* weights;
  float* average;
  int64_t size;
  float share;
  const uint64_t* skip;

  int64_t items() const { return divide_up(size, kChunk); }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    if (*skip != 0) return;
    group.for_each(chunk(item, size),
                   [w = weights, a = average, s = share](int64_t i) { a[i] += s * (w[i] - a[i]); });
  }
};

/// Writes `share` of what a lane changed in each running statistic, and flags those whose change is
/// not finite.
struct StatisticChanges {
  static constexpr int kGroupSize = kWideGroup;

  const Range* statistics;
  int64_t count;
  const float* before;
  const float* after;
  float share;
  float* changes;
  uint64_t* flags;

  int64_t items() const { return count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    group.for_each(statistics[item],
                   [this](int64_t i) { changes[i] = share * (after[i] - before[i]); });
    if (group.any(statistics[item], [this](int64_t i) { return !is_finite(changes[i]); }))
      raise_flag(&flags[item]);
  }
};

/// Zeroes the flagged changes, and raises `dropped` if there are any.
struct DropChanges {
  static constexpr int kGroupSize = kWideGroup;

  const Range* statistics;
  int64_t count;
  const uint64_t* flags;
  float* changes;
  uint64_t* dropped;

  int64_t items() const { return count; }

  template <typename ThreadGroup>
  STINT_HOST_DEVICE void operator()(int64_t item, ThreadGroup group) const {
    if (flags[item] == 0) return;
    group.for_each(statistics[item], [this](int64_t i) { changes[i] = 0; });
    raise_flag(dropped);
  }
};

}  // namespace stint::kernels
