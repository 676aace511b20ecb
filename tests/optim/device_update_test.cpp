// Updates that are sharded over the ranks' devices, against one CPU that does it all.

#include <gtest/gtest.h>

#include "optim/sharded_optimizer.hpp"
#include "support/device_values.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

FlatLayout some_tensors() {
  FlatLayout layout;
  for (const Shape& shape : {Shape{3, 7}, {9001}, {1}, {40, 33}, {255}})
    layout.append(shape_text(shape), shape);
  layout.append_statistics(300);
  return layout;
}

struct Outcome {
  std::vector<float> weights;
  std::vector<double> norms;
};

/// The second of the steps is skipped, and the third leaves a parameter out.
Outcome train(const OptimizerConfig& config, Transport* ranks, int64_t steps = 4) {
  Device& device = ranks != nullptr ? ranks->device() : cpu_device();
  const FlatLayout layout = some_tensors();
  const Sharding sharding(layout.size(), ranks != nullptr ? ranks->size() : 1, 8192);
  ShardedOptimizer optimizer(device, config, layout,
                             sharding.shard(ranks != nullptr ? ranks->rank() : 0),
                             [ranks](std::span<uint64_t> words) {
                               if (ranks != nullptr) ranks->merge(words);
                             });
  const Buffer<float> weights = device.buffer_of(rough_values(sharding.padded_size(), 99));
  const Buffer<uint64_t> skips = device.buffer_of<uint64_t>({0, 2, 0, 0});
  const Buffer<double> norms = device.buffer<double>(steps);
  std::vector<Buffer<float>> gradients(steps);
  for (int64_t step = 0; step < steps; ++step)
    gradients[step] = device.buffer_of(rough_values(sharding.padded_size(), step));
  for (int64_t step = 0; step < steps; ++step) {
    const std::vector<bool> used{true, true, true, step != 2, true};
    optimizer.update({0.01 / static_cast<double>(step + 1), gradients[step].span(), weights.span(),
                      skips.data() + step, norms.data() + step, 8},
                     used);
    if (step != 1) optimizer.count_update(used);
    if (ranks != nullptr) ranks->gather_shards(sharding, weights.span());
  }
  return {read_back(device, weights.span().first(layout.size())), read_back(device, norms.span())};
}

TEST(DeviceUpdate, EveryRuleGivesTheBitsOfOneProcessor) {
  for (OptimizerConfig config : std::vector<OptimizerConfig>{{.name = "adam"},
                                                             {.name = "adamw"},
                                                             {.name = "lamb"},
                                                             {.name = "sgd"},
                                                             {.name = "sgd", .momentum = 0.9}}) {
    for (const std::optional<double> limit : {std::optional<double>(), {0.5}}) {
      config.weight_decay = 0.1;
      config.clip_grad_norm = limit;
      const Outcome got = train(config, &test_transport());
      const Outcome expected = train(config, nullptr);
      EXPECT_EQ(got.weights, expected.weights) << config.name;
      EXPECT_EQ(got.norms, expected.norms) << config.name;
      EXPECT_EQ(got.norms[0] > 0.5, limit.has_value());
    }
  }
}

TEST(DeviceUpdate, ASkippedStepChangesNothing) {
  for (const char* name : {"adam", "lamb"}) {
    const std::vector<float> first = train({.name = name}, &test_transport(), 1).weights;
    EXPECT_EQ(train({.name = name}, &test_transport(), 2).weights, first);
    EXPECT_NE(train({.name = name}, &test_transport(), 3).weights, first);
  }
}

}  // namespace
}  // namespace stint
