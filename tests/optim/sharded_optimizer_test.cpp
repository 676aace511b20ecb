#include "stint/optim/sharded_optimizer.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "stint/base/error.hpp"
#include "stint/checkpoint/snapshot.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

FlatLayout two_tensors() {
  FlatLayout layout;
  layout.append("a", {3, 7});
  layout.append("b", {20});
  return layout;
}

TEST(ShardedOptimizer, LeavesAnUnusedParameterAlone) {
  const FlatLayout layout = two_tensors();
  ShardedOptimizer optimizer({.weight_decay = 0.5}, layout, {0, layout.size()});
  std::vector<float> weights(layout.size(), 1);
  optimizer.update(0.25, std::vector<float>(layout.size(), 2), weights, {true, false});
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
    ShardedOptimizer optimizer(config, layout, shard);
    std::vector<float> weights(shard.size());
    optimizer.update(1, std::span(gradient).subspan(shard.begin, shard.size()), weights,
                     {true, true});
    Snapshot snapshot;
    snapshot.take({Payload::of_tensors(std::to_string(shard.begin), optimizer.pieces(), false)});
    snapshot.write(files, "/");
  }

  ShardedOptimizer other(config, layout, {10, 45});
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
