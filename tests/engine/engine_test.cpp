#include "stint/engine/engine.hpp"

#include <gtest/gtest.h>

#include "stint/engine/compute_settings.hpp"
#include "support/device_values.hpp"

namespace stint {
namespace {

/// What lets buckets leave during the backward pass.
TEST(Engine, SaysHowMuchOfTheGradientIsFinalWhileItComputesTheRest) {
  configure_compute({});
  const SourceInfo data{3, {DType::kFloat32, {3, 33, 33}}, {DType::kInt64, {}}, 2};
  EngineConfig config{.model = {}, .loss = {}, .precision = "fp32"};
  config.model.name = "resnet18";
  Engine engine(config, data, cpu_device());
  std::vector<float> inputs = rough_values(3 * element_count(data.input.shape), 1);
  std::vector<int64_t> labels{0, 1, 1};
  Batch batch;
  batch.samples = 3;

  constexpr float kUnwritten = 12345;
  std::vector<float> gradient(engine.layout().size(), kUnwritten);
  std::vector<bool> used(engine.layout().segments().size());
  std::vector<float> when_ready = gradient;
  std::vector<int64_t> firsts{std::ssize(gradient)};
  const Ready ready = [&](int64_t first) {
    EXPECT_EQ(gradient[0] == kUnwritten, first > 0);
    std::ranges::copy(part_of(std::span(gradient), {first, firsts.back()}), &when_ready[first]);
    firsts.push_back(first);
  };
  passes::Score score{};
  uint64_t not_finite = 0;
  engine.train({batch, reinterpret_cast<std::byte*>(inputs.data()),
                reinterpret_cast<std::byte*>(labels.data())},
               {.share = 1}, {gradient, used, {}, {&score, &not_finite}, ready});
  EXPECT_GT(firsts.size(), 20);
  EXPECT_TRUE(when_ready == gradient);
  EXPECT_NE(gradient.back(), kUnwritten);
}

}  // namespace
}  // namespace stint
