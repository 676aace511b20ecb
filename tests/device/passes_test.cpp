#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "device/cpu.hpp"
#include "support/device_values.hpp"

namespace stint {
namespace {

TEST(Passes, AdamGivesTheScalarBitsWhereverItIsCut) {
  const kernels::TensorStep step{
      .rule = kernels::TensorStep::Rule::kAdam,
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
    const std::array<kernels::OwnedRange, 2> stretches{{{{0, cut}, 0, 0}, {{cut, size}, cut, 0}}};
    const uint64_t skip = 0;
    cpu_device().run(
        kernels::Update{{stretches.data(), 2, &step, &skip, gradient.data(), weight.data()},
                        {mean.data(), square.data()},
                        0.3F,
                        nullptr});
    EXPECT_EQ(weight, expected) << size;
  }
}

TEST(Passes, OneBadValueAnywhereIsFound) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values(77, -Limits::max());
  EXPECT_TRUE(all_finite(values));
  for (float& value : values) {
    for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      value = bad;
      EXPECT_FALSE(all_finite(values));
    }
    value = 0;
  }
}

}  // namespace
}  // namespace stint
