#include "backends/libtorch/kernels/kernels.hpp"
#include "backends/libtorch/kernels/loops.hpp"

namespace stint::cpu {
namespace {

/// A batch norm's factors, spread for `Rows`.
class Affine {
 public:
  struct View {
    const float* mean;
    const float* scale;
    const float* bias;

    float centred(float x, int64_t place) const { return x - mean[place]; }
    float operator()(float x, int64_t place) const {
      return (centred(x, place) * scale[place]) + bias[place];
    }
  };

  Affine(const Rows& rows, const BatchNorm& norm, BatchNorm::Statistics statistics)
      : mean_(rows.spread([&](int64_t c) { return statistics.mean[c]; })),
        scale_(rows.spread(
            [&](int64_t c) { return norm.weight[c] * statistics.inverse_deviation[c]; })),
        bias_(rows.spread([&](int64_t c) { return norm.bias[c]; })) {}

  View view() const { return {mean_.data(), scale_.data(), bias_.data()}; }

 private:
  std::vector<float> mean_;
  std::vector<float> scale_;
  std::vector<float> bias_;
};

/// Estimates each channel's mean. Sums of squares around it avoid cancellation.
template <typename T>
std::vector<float> rough_means(const T* input, int64_t rows, int64_t channels) {
  const int count = static_cast<int>(std::min<int64_t>(rows, 31));
  std::vector<float> means(channels);
  for (int k = 0; k < count; ++k) {
    const T* row = input + (deal(rows, count, k).begin * channels);
    for (int64_t c = 0; c < channels; ++c) means[c] += read(row[c]);
  }
  for (float& mean : means) mean /= static_cast<float>(count);
  return means;
}

/// `first(i, place)` gives the gradient before the ReLU in the first pass, and `again` in the
/// second.
template <typename T, typename First, typename Again>
void find_gradients(const BatchNorm& norm, const Rows& rows, Affine::View affine,
                    const float* inverse_deviation, BatchNorm::Gradients results, First first,
                    Again again) {
  const T* x = static_cast<const T*>(norm.input);
  const auto sums = rows.sums([=](int64_t i, int64_t place, float& plain, float& weighted) {
    const float gradient = first(i, place);
    plain += gradient;
    weighted += gradient * affine.centred(read(x[i]), place);
  });
  for (int64_t c = 0; c < norm.channels; ++c) {
    results.bias[c] = static_cast<float>(sums[c][0]);
    results.weight[c] = static_cast<float>(sums[c][1] * inverse_deviation[c]);
  }
  const auto count = static_cast<double>(norm.rows);
  const std::vector<float> offsets = rows.spread([&](int64_t c) { return sums[c][0] / count; });
  const std::vector<float> slopes = rows.spread(
      [&](int64_t c) { return sums[c][1] * inverse_deviation[c] * inverse_deviation[c] / count; });
  rows.for_each([=, offset = offsets.data(), slope = slopes.data(),
                 out = static_cast<T*>(results.input)](int64_t i, int64_t place) {
    const float explained = offset[place] + (slope[place] * affine.centred(read(x[i]), place));
    write(out[i], (again(i, place) - explained) * affine.scale[place]);
  });
}

}  // namespace

void BatchNorm::measure(float* mean, float* variance) const {
  with_type(type, [&]<typename T>(T) {
    const T* x = static_cast<const T*>(input);
    const Rows all(rows, channels);
    const std::vector<float> rough = rough_means(x, rows, channels);
    const std::vector<float> centres = all.spread([&](int64_t c) { return rough[c]; });
    const auto sums = all.sums(
        [x, centre = centres.data()](int64_t i, int64_t place, float& sum, float& squares) {
          const float distance = read(x[i]) - centre[place];
          sum += distance;
          squares += distance * distance;
        });
    for (int64_t c = 0; c < channels; ++c) {
      const double shift = sums[c][0] / static_cast<double>(rows);
      const double spread = (sums[c][1] / static_cast<double>(rows)) - (shift * shift);
      mean[c] = static_cast<float>(rough[c] + shift);
      variance[c] = static_cast<float>(spread < 0 ? 0 : spread);
    }
  });
}

void BatchNorm::forward(Statistics statistics, const void* residual, void* output) const {
  const Rows all(rows, channels);
  const Affine factors(all, *this, statistics);
  // Nothing is below this, and NaN passes either way.
  const float floor = rectifies ? 0 : -__builtin_inff();
  with_type(type, [&]<typename T>(T) {
    with_flag(residual != nullptr, [&](auto adds) {
      all.for_each([adds, floor, affine = factors.view(), x = static_cast<const T*>(input),
                    other = static_cast<const T*>(residual),
                    out = static_cast<T*>(output)](int64_t i, int64_t place) {
        float y = affine(read(x[i]), place);
        if (adds) y += read(other[i]);
        write(out[i], y < floor ? floor : y);
      });
    });
  });
}

void BatchNorm::backward(Statistics statistics, const void* gradient, const void* output,
                         Gradients results) const {
  const Rows all(rows, channels);
  const Affine factors(all, *this, statistics);
  const Affine::View affine = factors.view();
  with_type(type, [&]<typename T>(T) {
    const T* given = static_cast<const T*>(gradient);
    const auto find = [&](auto first, auto again) {
      find_gradients<T>(*this, all, affine, statistics.inverse_deviation, results, first, again);
    };
    if (T* passed = static_cast<T*>(results.residual)) {
      find(
          [given, passed, y = static_cast<const T*>(output)](int64_t i, int64_t) {
            const float whole = read(given[i]);
            const float value = read(y[i]) <= 0 ? 0.0F : whole;
            write(passed[i], value);
            return value;
          },
          [passed](int64_t i, int64_t) { return read(passed[i]); });
    } else if (rectifies) {
      // Working the output out again is quicker than reading it.
      const auto masked = [given, affine, x = static_cast<const T*>(input)](int64_t i,
                                                                            int64_t place) {
        const float whole = read(given[i]);
        return affine(read(x[i]), place) <= 0 ? 0.0F : whole;
      };
      find(masked, masked);
    } else {
      const auto plain = [given](int64_t i, int64_t) { return read(given[i]); };
      find(plain, plain);
    }
  });
}

}  // namespace stint::cpu
