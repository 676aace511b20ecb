#include "data/stream_order.hpp"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>
#include <set>

namespace stint {
namespace {

SamplerConfig random_stream(std::mt19937& random, int most_blocks) {
  const auto up_to = [&](int most) { return static_cast<int64_t>(1 + (random() % most)); };
  const auto blocks = std::make_shared<Blocks>();
  for (int64_t count = up_to(most_blocks); count > 0; --count)
    blocks->add({blocks->size(), blocks->size() + up_to(9)});
  return {.samples = blocks->size(),
          .batch_size = up_to(9),
          .lanes = up_to(6),
          .shuffle = random() % 4 != 0,
          .seed = up_to(99),
          .blocks = blocks,
          .window_rows = up_to(80)};
}

TEST(StreamOrder, TakesEverySampleOnce) {
  std::mt19937 random(12);
  for (int trial = 0; trial < 500; ++trial) {
    const SamplerConfig config = random_stream(random, 60);
    const StreamOrder order(config, trial);
    std::vector<bool> seen(config.samples);
    for (int64_t position = 0; position < config.samples; ++position) {
      ASSERT_FALSE(seen.at(order(position)));
      seen[order(position)] = true;
    }
  }
}

TEST(StreamOrder, ABlockIsNeededByOneLaneForTwoWindowsAtMost) {
  std::mt19937 random(13);
  for (int trial = 0; trial < 100; ++trial) {
    SamplerConfig config = random_stream(random, 400);
    config.window_rows += 20;
    std::vector<int64_t> block_of;
    for (int64_t block = 0; block < config.blocks->count(); ++block) {
      block_of.resize(config.blocks->place_of(block).end, block);
    }
    std::map<std::pair<int64_t, int64_t>, int64_t> first_use;
    std::vector<int64_t> taken(config.lanes);
    for (Sampler sampler(config); !sampler.exhausted(); sampler.advance()) {
      for (int64_t lane = 0; lane < config.lanes; ++lane) {
        for (const int64_t index : sampler.indices(lane)) {
          const int64_t first =
              first_use.try_emplace({block_of[index], lane}, taken[lane]).first->second;
          ASSERT_LT(taken[lane]++ - first, 2 * config.window_rows);
        }
      }
    }
    // Only the cuts between the lanes' spans share a block.
    ASSERT_LT(std::ssize(first_use), config.blocks->count() + config.lanes);
  }
}

TEST(StreamOrder, MixesAWindowsBlocksAndChangesWithTheEpoch) {
  const auto blocks = std::make_shared<Blocks>();
  for (int64_t first = 0; first < 100'000; first += 100) blocks->add({first, first + 100});
  const SamplerConfig config{.samples = 100'000,
                             .batch_size = 64,
                             .lanes = 2,
                             .shuffle = true,
                             .blocks = blocks,
                             .window_rows = 10'000};
  std::set<int64_t> first_blocks;
  for (const int64_t epoch : {0, 1}) {
    const StreamOrder order(config, epoch);
    for (int64_t position = 0; position < 64; ++position)
      first_blocks.insert(order(position) / 100);
  }
  // 64 draws from 100 blocks hit about 47.
  EXPECT_GT(first_blocks.size(), 75);
}

}  // namespace
}  // namespace stint
