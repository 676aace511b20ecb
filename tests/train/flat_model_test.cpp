#include "train/flat_model.hpp"

#include <gtest/gtest.h>

#include "backends/libtorch/engine/libtorch_backend.hpp"
#include "support/device_values.hpp"

namespace stint {
namespace {

/// What lets buckets leave during the backward pass.
TEST(FlatModel, SaysHowMuchOfTheGradientIsFinalWhileItComputesTheRest) {
  stint_register_libtorch();
  const Schema data{{{"x", {DType::kFloat32, {3, 33, 33}}}, {"y", {DType::kInt64, {}}}}, 2};
  TrainConfig config;
  config.model.name = "resnet18";
  FlatModel model({config, data, cpu_device(), false}, 1);
  std::vector<float> inputs = rough_values(3 * element_count(data.input().shape), 1);
  std::vector<int64_t> labels{0, 1, 1};
  Batch batch;
  batch.samples = 3;

  constexpr float kUnwritten = 12345;
  std::vector<float> gradient(model.layout().size(), kUnwritten);
  std::vector<bool> used(model.layout().segments().size());
  std::vector<float> when_ready = gradient;
  std::vector<int64_t> firsts{std::ssize(gradient)};
  const Ready ready = [&](int64_t first) {
    EXPECT_EQ(gradient[0] == kUnwritten, first > 0);
    std::ranges::copy(part_of(std::span(gradient), {first, firsts.back()}), &when_ready[first]);
    firsts.push_back(first);
  };
  kernels::Score score{};
  uint64_t not_finite = 0;
  model.train(
      {batch,
       {reinterpret_cast<std::byte*>(inputs.data()), reinterpret_cast<std::byte*>(labels.data())}},
      {0, true, {&score, &not_finite}}, {1, 1}, {gradient, used, ready}, {});
  EXPECT_GT(firsts.size(), 20);
  EXPECT_TRUE(when_ready == gradient);
  EXPECT_NE(gradient.back(), kUnwritten);
}

}  // namespace
}  // namespace stint
