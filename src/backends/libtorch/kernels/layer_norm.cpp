#include <cmath>

#include "backends/libtorch/kernels/kernels.hpp"
#include "backends/libtorch/kernels/loops.hpp"

namespace stint::cpu {
namespace {

static_assert(LayerNorm::kStep == kVector);

/// Rows go a few at a time through each stage, so that one's sum need not wait for another's.
constexpr int64_t kRowsAtOnce = 16;

template <typename Term>
float mean_over(int64_t width, Term term) {
  Vector sum{};
  for (int64_t i = 0; i < width; i += kVector) sum += term(i);
  return total(sum) * (1 / static_cast<float>(width));
}

template <typename... Stages>
void in_stages(Range rows, Stages... stages) {
  for (int64_t first = rows.begin; first < rows.end; first += kRowsAtOnce) {
    const auto run = [first, end = std::min(rows.end, first + kRowsAtOnce)](auto stage) {
      for (int64_t row = first; row < end; ++row) stage(row);
    };
    (run(stages), ...);
  }
}

}  // namespace

void LayerNorm::forward(const float* bias, float eps, float* output) const {
  in_parts(rows, parts_for(rows * width), [*this, bias, eps, output](int /*part*/, Range own) {
    const auto x = [this](int64_t row, int64_t i) { return load(input + (row * width) + i); };
    in_stages(
        own,
        [&](int64_t row) {
          statistics[2 * row] = mean_over(width, [&](int64_t i) { return x(row, i); });
        },
        [&](int64_t row) {
          const float variance = mean_over(width, [&, mean = statistics[2 * row]](int64_t i) {
            return (x(row, i) - mean) * (x(row, i) - mean);
          });
          statistics[(2 * row) + 1] = 1 / std::sqrt(variance + eps);
        },
        [&](int64_t row) {
          const float mean = statistics[2 * row];
          const float inverse = statistics[(2 * row) + 1];
          for (int64_t i = 0; i < width; i += kVector) {
            store(output + (row * width) + i,
                  ((x(row, i) - mean) * inverse * load(weight + i)) + load(bias + i));
          }
        });
  });
}

void LayerNorm::backward(const float* gradient, float* input_result, float* weight_result,
                         float* bias_result) const {
  const int parts = parts_for(rows * width);
  std::vector<float> sums(2 * width * parts);
  in_parts(rows, parts, [*this, gradient, input_result, all = sums.data()](int part, Range own) {
    float* weight_sum = all + (2 * width * part);
    float* bias_sum = weight_sum + width;
    const auto given = [&](int64_t row, int64_t i) { return load(gradient + (row * width) + i); };
    const auto standard = [this](int64_t row, int64_t i) {
      return (load(input + (row * width) + i) - statistics[2 * row]) * statistics[(2 * row) + 1];
    };
    std::array<float, kRowsAtOnce> offsets{};
    std::array<float, kRowsAtOnce> slopes{};
    in_stages(
        own,
        [&](int64_t row) {
          const auto weighted = [&](int64_t i) { return given(row, i) * load(weight + i); };
          offsets[row % kRowsAtOnce] = mean_over(width, weighted);
          slopes[row % kRowsAtOnce] =
              mean_over(width, [&](int64_t i) { return weighted(i) * standard(row, i); });
        },
        [&](int64_t row) {
          const float offset = offsets[row % kRowsAtOnce];
          const float slope = slopes[row % kRowsAtOnce];
          const float inverse = statistics[(2 * row) + 1];
          for (int64_t i = 0; i < width; i += kVector) {
            const Vector g = given(row, i);
            const Vector x = standard(row, i);
            store(input_result + (row * width) + i,
                  ((g * load(weight + i)) - offset - (x * slope)) * inverse);
            store(weight_sum + i, load(weight_sum + i) + (g * x));
            store(bias_sum + i, load(bias_sum + i) + g);
          }
        });
  });
  for (int64_t i = 2 * width; i < std::ssize(sums); ++i) sums[i % (2 * width)] += sums[i];
  std::copy_n(sums.begin(), width, weight_result);
  std::copy_n(sums.begin() + width, width, bias_result);
}

}  // namespace stint::cpu
