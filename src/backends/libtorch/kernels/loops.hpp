#pragma once

#include <omp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "backends/libtorch/kernels/kernels.hpp"
#include "base/range.hpp"
#include "device/vectorised.hpp"

/// What the kernels' loops are made of.
namespace stint::cpu {

struct BFloat16 {
  uint16_t bits;
};

inline float read(const float& value) { return value; }
inline float read(const BFloat16& value) {
  return std::bit_cast<float>(uint32_t{value.bits} << 16U);
}

inline void write(float& to, float value) { to = value; }
/// To the nearest, and to the even one in a tie.
inline void write(BFloat16& to, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fffU + ((bits >> 16U) & 1U);
  to.bits = static_cast<uint16_t>((__builtin_isnan(value) ? bits | 0x400000U : rounded) >> 16U);
}

/// Calls `work` with a value of the stored type.
template <typename Work>
void with_type(Real type, Work work) {
  type == Real::kFloat32 ? work(float{}) : work(BFloat16{});
}

/// Makes a flag a constant of the loops in `work`.
template <typename Work>
void with_flag(bool flag, Work work) {
  flag ? work(std::true_type()) : work(std::false_type());
}

template <int kWidth>
struct Vectors {
  using Floats [[gnu::vector_size(4 * kWidth)]] = float;
  using Unaligned [[gnu::vector_size(4 * kWidth), gnu::aligned(4)]] = float;
  using Integers [[gnu::vector_size(4 * kWidth)]] = uint32_t;
};

/// Eight floats, which AVX2 holds in one register.
inline constexpr int kVector = 8;
using Vector = Vectors<kVector>::Floats;

template <int kWidth = kVector>
Vectors<kWidth>::Floats load(const float* from) {
  return *reinterpret_cast<const Vectors<kWidth>::Unaligned*>(from);
}

template <typename Floats>
void store(float* to, Floats vector) {
  *reinterpret_cast<Vectors<sizeof vector / 4>::Unaligned*>(to) = vector;
}

inline float total(Vector v) {
  v += __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3);
  v += __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5);
  return v[0] + v[1];
}

/// Into how many parts work on this many elements is cut.
inline int parts_for(int64_t elements) {
  constexpr int64_t kLeastToShare = 1 << 15;
  return elements < kLeastToShare ? 1 : omp_get_max_threads();
}

/// Runs `work(width, part, its_items)` for each part of the items on a thread, as
/// `with_vector_width`.
template <typename Work>
void in_wide_parts(int64_t items, int parts, Work work) {
  const auto run = [&](int part) {
    with_vector_width([=](auto width) { work(width, part, deal(items, parts, part)); });
  };
  if (parts == 1) return run(0);
#pragma omp parallel for schedule(static)
  for (int part = 0; part < parts; ++part) run(part);
}

/// The same with no width, for loops that the compiler vectorises.
template <typename Work>
void in_parts(int64_t items, int parts, Work work) {
  in_wide_parts(items, parts, [work](auto /*width*/, int part, Range own) { work(part, own); });
}

/// Runs `body(index)` for each of `count` independent elements.
template <typename Body>
void for_each_element(int64_t count, Body body) {
  in_parts(count, parts_for(count), [body](int /*part*/, Range own) {
#pragma omp simd
    for (int64_t i = own.begin; i < own.end; ++i) body(i);
  });
}

/// Dense rows of channels. They are walked several at a time, so that narrow rows make long loops
/// too. A loop's body gets an element's index, and its place in what `spread` returns.
class Rows {
 public:
  Rows(int64_t rows, int64_t channels)
      : size_(rows * channels),
        channels_(channels),
        span_(channels * std::clamp<int64_t>(kLongEnough / channels, 1, rows)) {}

  template <typename ByChannel>
  std::vector<float> spread(ByChannel value_of) const {
    std::vector<float> values(span_);
    for (int64_t c = 0; c < channels_; ++c) values[c] = static_cast<float>(value_of(c));
    for (int64_t i = channels_; i < span_; i += channels_)
      std::copy_n(values.begin(), channels_, values.begin() + i);
    return values;
  }

  template <typename Body>
  void for_each(Body body) const {
    in_parts(divide_up(size_, span_), parts_for(size_), [*this, body](int /*part*/, Range spans) {
      for (int64_t span = spans.begin; span < spans.end; ++span) walk(span, body);
    });
  }

  /// `body` also gets two numbers to add to. Returns their sums by channel. Each takes only a few
  /// terms in float32.
  template <typename Body>
  std::vector<std::array<double, 2>> sums(Body body) const {
    const int parts = parts_for(size_);
    std::vector<double> long_sums(2 * span_ * parts);
    std::vector<float> short_sums(long_sums.size());
    in_parts(divide_up(size_, span_), parts,
             [*this, body, all = long_sums.data(), few = short_sums.data()](int part, Range spans) {
               add_spans(spans, body, few + (2 * span_ * part), all + (2 * span_ * part));
             });
    std::vector<std::array<double, 2>> result(channels_);
    for (int64_t first = 0; first < std::ssize(long_sums); first += channels_) {
      const int64_t which = first / span_ % 2;
      for (int64_t c = 0; c < channels_; ++c) result[c][which] += long_sums[first + c];
    }
    return result;
  }

 private:
  static constexpr int64_t kLongEnough = 256;
  static constexpr int64_t kFewTerms = 64;

  template <typename Body>
  void walk(int64_t span, Body body) const {
    const int64_t first = span * span_;
    const int64_t count = std::min(span_, size_ - first);
#pragma omp simd
    for (int64_t place = 0; place < count; ++place) body(first + place, place);
  }

  template <typename Body>
  void add_spans(Range spans, Body body, float* few, double* all) const {
    for (int64_t span = spans.begin; span < spans.end; ++span) {
      walk(span, [body, few, second = few + span_](int64_t i, int64_t place) {
        body(i, place, few[place], second[place]);
      });
      if ((span + 1) % kFewTerms != 0 && span + 1 != spans.end) continue;
      for (int64_t i = 0; i < 2 * span_; ++i) all[i] += few[i];
      std::fill_n(few, 2 * span_, 0.0F);
    }
  }

  int64_t size_;
  int64_t channels_;
  int64_t span_;
};

}  // namespace stint::cpu
