#include "backends/libtorch/kernels/attention.hpp"

#include <utility>

#include "backends/libtorch/kernels/onednn.hpp"
#include "backends/libtorch/kernels/small_product.hpp"

namespace stint::cpu {
namespace {

/// Queries, and keys, that are worked on together.
constexpr int64_t kBlock = 64;
constexpr float kNoScore = -__builtin_inff();

int64_t rounded_up(int64_t count, int64_t step) { return divide_up(count, step) * step; }

/// e^x for x up to 0, to float32's precision. NaN stays NaN.
template <typename Floats>
Floats exponential(Floats x) {
  using Integers = Vectors<sizeof x / 4>::Integers;
  constexpr float kLog2OfE = 1.44269504F;
  constexpr float kRounder = 0x1.8p23F + 127;
  const Floats shifted = (x * kLog2OfE) + kRounder;
  const Floats rest = (x * kLog2OfE) - (shifted - kRounder);
  Floats sum = Floats{} + 1.5403530e-4F;  // Taylor's series of 2^rest: (ln 2)^k / k!
  for (const float factor : {1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 0.24022651F, 0.69314718F})
    sum = (sum * rest) + factor;
  const auto power = __builtin_bit_cast(Floats, __builtin_bit_cast(Integers, shifted) << 23U);
  return x < -87 ? Floats{} : ((sum * rest) + 1) * power;
}

void copy_rows(Matrix from, Matrix to, int64_t rows, int64_t width) {
  const int64_t whole = width - (width % kVector);
  // Several rows at once, so that narrow ones make a long loop too.
  for (int64_t first = 0; first < rows; first += 8) {
    for (int64_t d = 0; d < whole; d += kVector) {
#pragma GCC unroll 8
      for (int64_t row = first; row < first + 8; ++row) {
        if (row < rows) store(to.row(row) + d, load(from.row(row) + d));
      }
    }
  }
  for (int64_t row = 0; whole < width && row < rows; ++row)
    std::copy(from.row(row) + whole, from.row(row) + width, to.row(row) + whole);
}

int64_t scratch_size(const Attention& all) {
  const int64_t width = rounded_up(all.width, kVector);
  return (2 * kBlock * kBlock) + (width * ((4 * rounded_up(all.keys, 2)) + (6 * kBlock)));
}

/// Works on one head at a time, in dense copies: rows that lie far apart would evict each other
/// from the cache. Vectors run along the queries, so that narrow heads fill them too, and a softmax
/// goes down the columns.
template <int kWidth>
class HeadWorker {
 public:
  HeadWorker(const Attention& all, float* scratch)
      : all_(all), width_(rounded_up(all.width, kVector)) {
    if (width_ != all.width) std::fill_n(scratch, scratch_size(all), 0.0F);
    const auto take = [&](int64_t rows, int64_t columns) {
      return Matrix{std::exchange(scratch, scratch + (rows * columns)), columns};
    };
    for (Matrix* own : {&scores_, &changes_}) *own = take(kBlock, kBlock);
    for (Matrix* own : {&keys_, &values_, &key_sums_, &value_sums_})
      *own = take(rounded_up(all.keys, 2), width_);
    for (Matrix* own : {&queries_, &given_, &results_}) *own = take(kBlock, width_);
    for (Matrix* own : {&query_columns_, &given_columns_, &sums_}) *own = take(width_, kBlock);
  }

  void forward(int64_t head) {
    for_each_query_block(head, [&] {
      tops_.fill(kNoScore);
      totals_.fill(0);
      for_each_key_block([&] { mix_values(); });
      for (int64_t i = 0; i < padded_; ++i) totals_[i] = totals_[i] == 0 ? 0 : 1 / totals_[i];
      for (int64_t i = 0; i < padded_; i += kWidth) scale_sums(i, at(&totals_[i]));
      write_sums(all_.output);
      std::copy_n(tops_.begin(), count_, statistics());
      std::copy_n(totals_.begin(), count_, statistics() + count_);
    });
  }

  void backward(int64_t head, Heads gradient, Heads query_result, Heads key_result,
                Heads value_result) {
    for (const Matrix own : {key_sums_, value_sums_})
      std::fill_n(own.data, all_.keys * width_, 0.0F);
    for_each_query_block(head, [&] {
      begin_gradients(gradient);
      for_each_key_block([&] { add_gradients(); });
      write_sums(query_result);
    });
    copy_rows(key_sums_, rows(key_result), all_.keys, all_.width);
    copy_rows(value_sums_, rows(value_result), all_.keys, all_.width);
  }

 private:
  using Floats = Vectors<kWidth>::Floats;
  using Integers = Vectors<kWidth>::Integers;
  using Product = SmallProduct<kWidth>;
  using TransposedProduct = SmallProduct<kWidth, true>;

  static Floats at(const float* from) { return load<kWidth>(from); }
  static Floats larger(Floats a, Floats b) { return a > b ? a : b; }
  /// What to subtract. A query that sees no key gets weights of 0.
  static Floats usable(Floats top) { return top == kNoScore ? Floats{} : top; }

  static Integers counting_from(int64_t first) {
    Integers numbers{};
    for (int i = 0; i < kWidth; ++i) numbers[i] = i;
    return numbers + static_cast<uint32_t>(first);
  }

  template <typename Body>
  void for_each_query_block(int64_t head, Body body) {
    head_ = head;
    copy_rows(rows(all_.key), keys_, all_.keys, all_.width);
    copy_rows(rows(all_.value), values_, all_.keys, all_.width);
    for (first_ = 0; first_ < all_.queries; first_ += kBlock) {
      count_ = std::min(kBlock, all_.queries - first_);
      padded_ = rounded_up(count_, kWidth);
      read_columns(all_.query, queries_, query_columns_, all_.scale);
      std::fill_n(sums_.data, width_ * kBlock, 0.0F);
      body();
    }
  }

  /// Finds the scores of each block of keys that any query sees, and then calls `body`.
  template <typename Body>
  void for_each_key_block(Body body) {
    const int64_t end = all_.causal ? std::min(all_.keys, first_ + count_) : all_.keys;
    for (key_ = 0; key_ < end; key_ += kBlock) {
      seen_ = std::min(kBlock, end - key_);
      const bool is_masked = all_.bias.data != nullptr || (all_.causal && key_ == first_);
      if (is_masked && !begin_with_mask()) continue;
      Product{keys_.from_row(key_), query_columns_, scores_, seen_, width_, padded_, is_masked}
          .run();
      body();
    }
  }

  /// Returns false if it hides all.
  bool begin_with_mask() {
    Floats shown{};
    const Matrix bias = rows(all_.bias);
    for (int64_t key = key_; key < key_ + seen_; ++key) {
      for (int64_t i = 0; i < padded_; i += kWidth) {
        Floats own{};
        if (bias.data != nullptr)
          own = all_.bias_is_by_key ? own + *bias.row(key) : at(bias.row(key) + first_ + i);
        if (all_.causal)
          own = counting_from(first_ + i) < static_cast<uint32_t>(key) ? Floats{} + kNoScore : own;
        store(scores_.row(key - key_) + i, own);
        shown = own == kNoScore ? shown : Floats{} + 1;
      }
    }
    bool shows_any = false;
    for (int i = 0; i < kWidth; ++i) shows_any |= shown[i] != 0;
    return shows_any;
  }

  /// `values` of this key and of the queries from `i` on, after dropout.
  Floats dropped(Floats values, int64_t key, int64_t i) const {
    const int64_t index = (((head_ * all_.keys) + key_ + key) * all_.queries) + first_ + i;
    return all_.dropout.keeps(counting_from(index)) ? values * all_.dropout.scale : Floats{};
  }

  void mix_values() {
    for (int64_t i = 0; i < padded_; i += kWidth) {
      // Several, so that none waits for the one before.
      Floats tops[4] = {at(&tops_[i]), at(&tops_[i]), at(&tops_[i]), at(&tops_[i])};
      for (int64_t key = 0; key < seen_; key += 4) {
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k)
          tops[k] = larger(at(scores_.row(std::min(key + k, seen_ - 1)) + i), tops[k]);
      }
      const Floats highest = larger(larger(tops[0], tops[1]), larger(tops[2], tops[3]));
      const Floats top = usable(highest);
      const Floats shrinking = exponential(at(&tops_[i]) - top);
      Floats total = at(&totals_[i]) * shrinking;
      with_flag(all_.dropout.threshold > 0, [&](auto drops) {
        for (int64_t key = 0; key < seen_; ++key) {
          const Floats weight = exponential(at(scores_.row(key) + i) - top);
          store(scores_.row(key) + i, drops ? dropped(weight, key, i) : weight);
          total += weight;
        }
      });
      store(&tops_[i], highest);
      store(&totals_[i], total);
      if (key_ > 0) scale_sums(i, shrinking);
    }
    TransposedProduct{values_.from_row(key_), scores_, sums_, width_, seen_, padded_, true}.run();
  }

  void begin_gradients(Heads gradient) {
    read_columns(gradient, given_, given_columns_);
    read_columns(all_.output, results_, sums_);
    tops_.fill(0);
    totals_.fill(0);
    std::copy_n(statistics(), count_, tops_.begin());
    std::copy_n(statistics() + count_, count_, totals_.begin());
    for (int64_t i = 0; i < padded_; i += kWidth) {
      Floats mean{};
      for (int64_t d = 0; d < width_; ++d) {
        mean += at(given_columns_.row(d) + i) * at(sums_.row(d) + i);
        store(sums_.row(d) + i, Floats{});
      }
      store(&means_[i], mean);
    }
  }

  void add_gradients() {
    Product{values_.from_row(key_), given_columns_, changes_, seen_, width_, padded_}.run();
    for (int64_t i = 0; i < padded_; i += kWidth) {
      const Floats top = usable(at(&tops_[i]));
      const Floats inverse = at(&totals_[i]);
      const Floats mean = at(&means_[i]);
      with_flag(all_.dropout.threshold > 0, [&, scale = all_.scale](auto drops) {
        for (int64_t key = 0; key < seen_; ++key) {
          const Floats weight = exponential(at(scores_.row(key) + i) - top) * inverse;
          const Floats kept = drops ? dropped(weight, key, i) : weight;
          store(scores_.row(key) + i, kept);
          store(changes_.row(key) + i,
                ((kept * at(changes_.row(key) + i)) - (weight * mean)) * scale);
        }
      });
    }
    Product{scores_, given_, value_sums_.from_row(key_), seen_, count_, width_, true}.run();
    Product{changes_, queries_, key_sums_.from_row(key_), seen_, count_, width_, true}.run();
    TransposedProduct{keys_.from_row(key_), changes_, sums_, width_, seen_, padded_, true}.run();
  }

  void scale_sums(int64_t i, Floats factors) const {
    for (int64_t d = 0; d < width_; ++d) store(sums_.row(d) + i, at(sums_.row(d) + i) * factors);
  }

  void read_columns(Heads tensor, Matrix as_rows, Matrix as_columns, float factor = 1) const {
    copy_rows(rows(tensor).from_row(first_), as_rows, count_, all_.width);
    std::fill(as_rows.row(count_), as_rows.row(padded_), 0.0F);
    transpose(as_rows, as_columns, padded_, width_, factor);
  }

  void write_sums(Heads tensor) const {
    transpose(sums_, results_, width_, padded_);
    copy_rows(results_, rows(tensor).from_row(first_), count_, all_.width);
  }

  Matrix rows(Heads tensor) const {
    return {tensor.data + (head_ / all_.heads * tensor.sample_stride) +
                (head_ % all_.heads * tensor.head_stride),
            tensor.position_stride};
  }
  float* statistics() const { return all_.statistics + (2 * ((head_ * all_.queries) + first_)); }

  const Attention& all_;
  int64_t width_;
  /// By key and query.
  Matrix scores_{}, changes_{};
  Matrix keys_{}, values_{}, key_sums_{}, value_sums_{};
  Matrix queries_{}, given_{}, results_{};
  /// With a column for each query. The sums become the output, or the queries' gradient.
  Matrix query_columns_{}, given_columns_{}, sums_{};
  /// By query. A total is that of the weights so far, and in the end its inverse.
  std::array<float, kBlock> tops_{}, totals_{}, means_{};

  /// Of the blocks at hand: the first query and key, and how many of each.
  int64_t head_ = 0, first_ = 0, key_ = 0, count_ = 0, padded_ = 0, seen_ = 0;
};

template <typename Body>
void for_each_head(const Attention& attention, Body body) {
  static onednn::Workspace room;
  const int64_t heads = attention.samples * attention.heads;
  const int parts = parts_for(heads * attention.queries * attention.keys);
  const int64_t size = scratch_size(attention);
  auto* all = static_cast<float*>(room.reserve(size * parts * sizeof(float)));
  in_wide_parts(heads, parts, [attention, body, size, all](auto width, int part, Range own) {
    HeadWorker<width> worker(attention, all + (part * size));
    for (int64_t head = own.begin; head < own.end; ++head) body(worker, head);
  });
}

}  // namespace

void Attention::forward() const {
  for_each_head(*this, [](auto& worker, int64_t head) { worker.forward(head); });
}

void Attention::backward(Heads gradient, Heads query_result, Heads key_result,
                         Heads value_result) const {
  for_each_head(*this, [=](auto& worker, int64_t head) {
    worker.backward(head, gradient, query_result, key_result, value_result);
  });
}

}  // namespace stint::cpu
