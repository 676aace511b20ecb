#include <utility>

#include "backends/libtorch/kernels/kernels.hpp"
#include "backends/libtorch/kernels/small_product.hpp"
#include "device/buffer.hpp"

namespace stint::cpu {
namespace {

static_assert(Attention::kStep == kVector);

/// Queries that are worked on together.
constexpr int64_t kQueries = 64;
constexpr float kNoScore = -__builtin_inff();

/// 2^x for x up to 0, to float32's precision. NaN stays NaN.
Vector power_of_two(Vector x) {
  using Integers = uint32_t __attribute__((vector_size(32)));
  constexpr float kRounder = 0x1.8p23F + 127;
  const Vector shifted = x + kRounder;
  const Vector rest = x - (shifted - kRounder);
  Vector sum = Vector{} + 1.5403530e-4F;  // Taylor's series: (ln 2)^k / k!
  for (const float factor : {1.3333558e-3F, 9.6181291e-3F, 5.5504109e-2F, 0.24022651F, 0.69314718F})
    sum = (sum * rest) + factor;
  const auto power = __builtin_bit_cast(Vector, __builtin_bit_cast(Integers, shifted) << 23U);
  return x < -126 ? Vector{} : ((sum * rest) + 1) * power;
}

void copy_rows(Matrix from, Matrix to, int64_t rows, int64_t width) {
  for (int64_t d = 0; d < width; d += kVector) {
    for (int64_t row = 0; row < rows; ++row) store(to.row(row) + d, load(from.row(row) + d));
  }
}

/// Works on one head at a time, in dense copies: rows that lie far apart would evict each other
/// from the cache. Scores have a row for each key, so that a softmax runs down the columns.
class HeadWorker {
 public:
  static int64_t scratch_size(const Attention& all) {
    return (2 * kQueries * all.keys) + (4 * all.width * (all.keys + kQueries));
  }

  HeadWorker(const Attention& all, float* scratch) : all_(all), width_(all.width) {
    const auto take = [&](int64_t rows, int64_t columns) {
      return Matrix{std::exchange(scratch, scratch + (rows * columns)), columns};
    };
    scores_ = take(all.keys, kQueries);
    changes_ = take(all.keys, kQueries);
    columns_ = take(width_, kQueries);
    keys_ = take(all.keys, width_);
    values_ = take(all.keys, width_);
    key_sums_ = take(all.keys, width_);
    value_sums_ = take(all.keys, width_);
    queries_ = take(kQueries, width_);
    given_ = take(kQueries, width_);
    results_ = take(kQueries, width_);
  }

  void forward(int64_t head) {
    for_each_block(head, [&] { mix_values(); });
  }

  void backward(int64_t head, Heads gradient, Heads query_result, Heads key_result,
                Heads value_result) {
    for_each_block(head, [&] { find_gradients(own_rows(gradient), own_rows(query_result)); });
    copy_rows(key_sums_, rows(key_result), all_.keys, width_);
    copy_rows(value_sums_, rows(value_result), all_.keys, width_);
  }

 private:
  using ByQuery = std::array<float, kQueries>;

  /// Finds each block's scores, as exponents of 2, and then calls `body`.
  template <typename Body>
  void for_each_block(int64_t head, Body body) {
    constexpr float kLog2OfE = 1.44269504F;
    head_ = head;
    copy_rows(rows(all_.key), keys_, all_.keys, width_);
    copy_rows(rows(all_.value), values_, all_.keys, width_);
    for (first_ = 0; first_ < all_.queries; first_ += kQueries) {
      count_ = std::min(kQueries, all_.queries - first_);
      padded_ = divide_up(count_, kVector) * kVector;
      seen_ = all_.causal ? std::min(all_.keys, first_ + count_) : all_.keys;
      statistics_ = all_.statistics + (2 * ((head * all_.queries) + first_));
      copy_rows(own_rows(all_.query), queries_, count_, width_);
      multiply_by_transposed(keys_, queries_, all_.scale * kLog2OfE, scores_);
      for (int64_t key = first_ + 1; all_.causal && key < seen_; ++key)
        std::fill_n(scores_.row(key), key - first_, kNoScore);
      body();
    }
  }

  void mix_values() {
    ByQuery tops{};
    ByQuery sums{};
    std::fill_n(tops.begin(), padded_, kNoScore);
    for (int64_t key = 0; key < seen_; ++key) {
      for (int64_t i = 0; i < padded_; i += kVector) {
        const Vector score = load(scores_.row(key) + i);
        store(&tops[i], score > load(&tops[i]) ? score : load(&tops[i]));
      }
    }
    for (int64_t i = 0; i < padded_; i += kVector) {
      const Vector top = load(&tops[i]);
      Vector sum{};
      for (int64_t key = 0; key < seen_; ++key) {
        const Vector weight = power_of_two(load(scores_.row(key) + i) - top);
        store(scores_.row(key) + i, weight);
        sum += weight;
      }
      store(&sums[i], 1 / sum);
    }
    SmallProduct{Factor::transposed(scores_), values_, results_, count_, seen_, width_}.run();
    const Matrix output = own_rows(all_.output);
    for (int64_t i = 0; i < count_; ++i) {
      statistics_[i] = tops[i];
      statistics_[count_ + i] = sums[i];
      for (int64_t d = 0; d < width_; d += kVector)
        store(output.row(i) + d, load(results_.row(i) + d) * sums[i]);
    }
  }

  void find_gradients(Matrix gradient, Matrix query_result) {
    if (first_ == 0) std::fill_n(key_sums_.data, 2 * all_.keys * width_, 0.0F);
    copy_rows(gradient, given_, count_, width_);
    copy_rows(own_rows(all_.output), results_, count_, width_);
    ByQuery tops{};
    ByQuery inverses{};
    ByQuery means{};
    for (int64_t i = 0; i < count_; ++i) {
      tops[i] = statistics_[i];
      inverses[i] = statistics_[count_ + i];
      Vector sum{};
      for (int64_t d = 0; d < width_; d += kVector)
        sum += load(given_.row(i) + d) * load(results_.row(i) + d);
      means[i] = total(sum) * all_.scale;
    }
    multiply_by_transposed(values_, given_, all_.scale, changes_);
    for (int64_t i = 0; i < padded_; i += kVector) {
      const Vector top = load(&tops[i]);
      const Vector inverse = load(&inverses[i]);
      const Vector mean = load(&means[i]);
      for (int64_t key = 0; key < seen_; ++key) {
        const Vector weight = power_of_two(load(scores_.row(key) + i) - top) * inverse;
        store(scores_.row(key) + i, weight);
        store(changes_.row(key) + i, weight * (load(changes_.row(key) + i) - mean));
      }
    }
    SmallProduct{Factor::plain(scores_), given_, value_sums_, seen_, count_, width_, true}.run();
    SmallProduct{Factor::plain(changes_), queries_, key_sums_, seen_, count_, width_, true}.run();
    SmallProduct{Factor::transposed(changes_), keys_, query_result, count_, seen_, width_}.run();
  }

  /// `result = factor * by_key * transposed(by_query)`
  void multiply_by_transposed(Matrix by_key, Matrix by_query, float factor, Matrix result) const {
    for (int64_t i = 0; i < padded_; ++i) {
      for (int64_t d = 0; d < width_; d += kVector) {
        const Vector row = i < count_ ? factor * load(by_query.row(i) + d) : Vector{};
        for (int k = 0; k < kVector; ++k) columns_.row(d + k)[i] = row[k];
      }
    }
    SmallProduct{Factor::plain(by_key), columns_, result, seen_, width_, padded_}.run();
  }

  Matrix rows(Heads tensor) const {
    return {tensor.data + (head_ / all_.heads * tensor.sample_stride) +
                (head_ % all_.heads * tensor.head_stride),
            tensor.position_stride};
  }
  Matrix own_rows(Heads tensor) const { return rows(tensor).from_row(first_); }

  const Attention& all_;
  int64_t width_;
  Matrix scores_{}, changes_{}, columns_{};
  /// The two sums are adjacent.
  Matrix keys_{}, values_{}, key_sums_{}, value_sums_{};
  Matrix queries_{}, given_{}, results_{};

  /// Of the block of queries at hand. `seen_` counts the keys that any of them sees.
  int64_t head_ = 0, first_ = 0, count_ = 0, padded_ = 0, seen_ = 0;
  float* statistics_ = nullptr;
};

template <typename Body>
void for_each_head(const Attention& attention, Body body) {
  const int64_t heads = attention.samples * attention.heads;
  const int parts = parts_for(heads * attention.queries * attention.keys);
  const int64_t size = HeadWorker::scratch_size(attention);
  const Buffer<float> scratch(size * parts);
  in_parts(heads, parts, [attention, body, size, all = scratch.data()](int part, Range own) {
    HeadWorker worker(attention, all + (part * size));
    for (int64_t head = own.begin; head < own.end; ++head) body(worker, head);
  });
}

}  // namespace

void Attention::forward() const {
  for_each_head(*this, [](HeadWorker& worker, int64_t head) { worker.forward(head); });
}

void Attention::backward(Heads gradient, Heads query_result, Heads key_result,
                         Heads value_result) const {
  for_each_head(*this, [=](HeadWorker& worker, int64_t head) {
    worker.backward(head, gradient, query_result, key_result, value_result);
  });
}

}  // namespace stint::cpu
