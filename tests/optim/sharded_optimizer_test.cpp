#include "optim/sharded_optimizer.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <random>

#include "checkpoint/snapshot.hpp"
#include "comm/transport.hpp"
#include "optim/loss_scale.hpp"
#include "stint/base/error.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

FlatLayout two_tensors() {
  FlatLayout layout;
  layout.append("a", {3, 7});
  layout.append("b", {20});
  return layout;
}

void one_rank(std::span<uint64_t> /*words*/) {}

constexpr uint64_t kNoSkip = 0;

TEST(LossScale, HalvesOnOverflowDoublesInCalmAndIsSaved) {
  LossScale scale(/*dynamic=*/true);
  scale.follow(false);
  for (int step = 0; step < 1999; ++step) scale.follow(true);
  LossScale resumed(/*dynamic=*/true);
  resumed.restore(scale.save());
  EXPECT_EQ(resumed.value(), 32768);
  resumed.follow(true);
  EXPECT_EQ(resumed.value(), 65536);
  for (int step = 0; step < 20; ++step) resumed.follow(false);
  EXPECT_EQ(resumed.value(), 1);
  EXPECT_FALSE(resumed.can_shrink());
}

TEST(TensorNorms, DoNotDependOnTheShards) {
  std::mt19937 random(1);
  FlatLayout layout;
  for (int i = 0; i < 12; ++i)
    layout.append(std::to_string(i), {1 + static_cast<int64_t>(random() % 900)});
  std::vector<float> values(layout.size() + (7 * kernels::kBlock));
  for (float& value : values) value = std::lognormal_distribution<float>(0, 5)(random);
  const auto squares_on = [&](int ranks) {
    const Sharding sharding(layout.size(), ranks);
    std::vector<uint64_t> merged;
    std::vector<double> squares;
    for (int rank = 0; rank < ranks; ++rank) {
      std::vector<kernels::OwnedRange> own(layout.segments().size());
      for (int64_t i = 0; i < std::ssize(own); ++i)
        own[i] = {intersect(layout.segments()[i].elements, sharding.piece(0, rank)), 0, i};
      TensorNorms norms(cpu_device(), layout, own, [&](std::span<uint64_t> words) {
        merged.resize(words.size());
        for (size_t i = 0; i < words.size(); ++i) words[i] = merged[i] |= words[i];
      });
      const std::span<const double> result = norms.squares({values});
      squares.assign(result.begin(), result.end());
    }
    return squares;
  };
  const Range fifth = layout.segments()[4].elements;
  double expected = 0;
  for (const double value : std::span(values).subspan(fifth.begin, fifth.size()))
    expected += value * value;
  EXPECT_NEAR(squares_on(1)[4] / expected, 1, 1e-12);
  for (int ranks = 2; ranks <= 7; ++ranks) EXPECT_EQ(squares_on(ranks), squares_on(1));
}

TEST(ShardedOptimizer, LeavesAnUnusedParameterAlone) {
  const FlatLayout layout = two_tensors();
  ShardedOptimizer optimizer(cpu_device(), {.weight_decay = 0.5}, layout, {{0, layout.size()}},
                             one_rank);
  std::vector<float> weights(layout.size(), 1);
  std::vector<float> gradient(layout.size(), 2);
  optimizer.update({0.25, gradient, weights, &kNoSkip}, {true, false});
  optimizer.count_update({true, false});
  EXPECT_FLOAT_EQ(weights.front(), 0.75);
  EXPECT_EQ(weights.back(), 1);
  EXPECT_EQ(optimizer.save()["updates"], (Json{{"a", 1}, {"b", 0}}));
}

TEST(ShardedOptimizer, LoadsAnyShardFromOthersAndNoticesAGap) {
  const FlatLayout layout = two_tensors();
  std::vector<float> gradient(layout.size());
  std::iota(gradient.begin(), gradient.end(), 0.0F);
  const OptimizerConfig config{.name = "sgd", .momentum = 0.5};
  MemoryFileSystem files;
  for (const Range shard : {Range{0, 16}, Range{16, 40}, Range{40, layout.size()}}) {
    ShardedOptimizer optimizer(cpu_device(), config, layout, {shard}, one_rank);
    std::vector<float> weights(layout.size());
    optimizer.update({1, gradient, weights, &kNoSkip}, {true, true});
    Snapshot snapshot;
    snapshot.take({Payload::of_tensors(std::to_string(shard.begin), optimizer.pieces(), false)});
    snapshot.write(files, "/");
  }

  ShardedOptimizer other(cpu_device(), config, layout, {{10, 25}, {30, 45}}, one_rank);
  other.load_pieces(files, {"/40", "/0", "/16"}, false);
  const std::vector<TensorRef> pieces = other.pieces();
  ASSERT_EQ(pieces.size(), 2);
  EXPECT_EQ(pieces[0].name, "a:momentum_buffer:10");
  EXPECT_TRUE(std::ranges::equal(pieces[0].floats(), std::span(gradient).subspan(10, 11)));
  EXPECT_TRUE(std::ranges::equal(pieces[1].floats(), std::span(gradient).subspan(32, 13)));
  EXPECT_THROW(other.load_pieces(files, {"/0", "/40"}, false), Error);
}

}  // namespace
}  // namespace stint
