#include "backends/libtorch/kernels/activation.hpp"

#include "backends/libtorch/kernels/loops.hpp"

namespace stint::cpu {

void drop(const DropoutMask& mask, Real type, const void* input, void* output, int64_t count) {
  with_type(type, [&]<typename T>(T) {
    for_each_element(
        count, [mask, in = static_cast<const T*>(input), out = static_cast<T*>(output)](int64_t i) {
          write(out[i], read(in[i]) * (mask.keeps(static_cast<uint32_t>(i)) ? mask.scale : 0.0F));
        });
  });
}

void relu_dropout(const DropoutMask& mask, float* values, int64_t count) {
  with_flag(mask.threshold > 0, [&](auto drops) {
    for_each_element(count, [mask, values, drops](int64_t i) {
      const bool kept = !drops || mask.keeps(static_cast<uint32_t>(i));
      // Written so that NaN passes through, as it does in PyTorch.
      values[i] = (values[i] < 0 ? 0.0F : values[i]) * (kept ? mask.scale : 0.0F);
    });
  });
}

void rectified_gradient(const float* gradient, const float* output, float scale, float* result,
                        int64_t count) {
  for_each_element(count, [=](int64_t i) {
    const float passed = gradient[i] * scale;
    result[i] = output[i] <= 0 ? 0.0F : passed;
  });
}

void sum_rows(const float* values, int64_t rows, int64_t width, float* sum) {
  const auto sums = Rows(rows, width).sums([values](int64_t i, int64_t, float& first, float&) {
    first += values[i];
  });
  for (int64_t c = 0; c < width; ++c) sum[c] = static_cast<float>(sums[c][0]);
}

}  // namespace stint::cpu
