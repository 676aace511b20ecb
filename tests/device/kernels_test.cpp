#include "stint/device/kernels.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "support/device_values.hpp"

namespace stint {
namespace {

TEST(Kernels, AdamGivesTheScalarBitsWhereverItIsCut) {
  const passes::TensorStep step{
      .rule = passes::TensorStep::Rule::kAdam,
      .adam = {{0.3F, 0.1F, 0.999F, 0.001F, 1e-8F}, 0.01F, 3.0F, 0.01F, 0.99F}};
  for (const int64_t size : {1, 15, 16, 17, 1000, 70'001}) {
    std::vector<float> gradient = rough_values(size, 1);
    std::vector<float> weight = rough_values(size, 2);
    std::vector<float> mean = weight;
    std::vector<float> square(size, 0.5F);
    std::vector<float> expected = weight;
    for (int64_t i = 0; i < size; ++i) {
      float own_mean = mean[i];
      float own_square = square[i];
      adam_element(step.adam, gradient[i], expected[i], own_mean, own_square);
    }
    const int64_t cut = size % 97 / 3;
    const std::array<passes::Stretch, 2> stretches{{{{0, cut}, 0, 0}, {{cut, size}, cut, 0}}};
    const uint64_t skip = 0;
    cpu_device().run(
        passes::Update{{stretches.data(), 2, &step, &skip, gradient.data(), weight.data()},
                       {mean.data(), square.data()},
                       0.3F,
                       nullptr});
    EXPECT_EQ(weight, expected) << size;
  }
}

TEST(Kernels, OneBadValueAnywhereIsFound) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values(77, -Limits::max());
  EXPECT_TRUE(kernels::all_finite(values));
  for (float& value : values) {
    for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      value = bad;
      EXPECT_FALSE(kernels::all_finite(values));
    }
    value = 0;
  }
}

TEST(Kernels, DropoutKeepsItsShareIndependently) {
  constexpr uint32_t kCount = 200'000;
  const auto mask = DropoutMask::with_rate(0.2, mix64(1));
  const auto other = DropoutMask::with_rate(0.2, mix64(2));
  const auto share = [](auto holds) {
    double count = 0;
    for (uint32_t i = 0; i < kCount; ++i) count += holds(i) ? 1 : 0;
    return count / kCount;
  };
  EXPECT_NEAR(share([&](uint32_t i) { return mask.keeps(i); }), 0.8, 0.005);
  EXPECT_NEAR(share([&](uint32_t i) { return mask.keeps(i) && other.keeps(i); }), 0.64, 0.005);
  for (const uint32_t lag : {1, 2, 256, 65536}) {
    EXPECT_NEAR(share([&](uint32_t i) { return mask.keeps(i) && mask.keeps(i + lag); }), 0.64,
                0.005);
  }
}

TEST(Kernels, ActivationScalesWhatItKeepsAndItsGradientFollows) {
  const auto mask = DropoutMask::with_rate(0.5, mix64(3));
  const std::vector<float> bias{1, -3, 2};
  std::vector<float> rows(60, 1.0F);
  kernels::bias_relu_dropout(bias, mask, rows);
  std::vector<float> gradient(rows.size());
  kernels::relu_dropout_backward(std::vector(rows.size(), 5.0F), rows, mask.scale, gradient);
  for (uint32_t i = 0; i < rows.size(); ++i) {
    const bool passes = mask.keeps(i) && i % 3 != 1;
    EXPECT_EQ(rows[i], passes ? 2 * (1 + bias[i % 3]) : 0);
    EXPECT_EQ(gradient[i], passes ? 10 : 0);
  }
}

}  // namespace
}  // namespace stint
