#include "data/sampler.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cstring>
#include <numeric>
#include <random>

#include "data/loader.hpp"

namespace stint {
namespace {

using Indices = std::vector<int64_t>;

Indices rest_of_epoch(Sampler& sampler) {
  Indices all;
  for (; !sampler.exhausted(); sampler.advance()) {
    for (int64_t lane = 0; lane < sampler.config().lanes; ++lane) {
      const Indices own = sampler.indices(lane);
      EXPECT_EQ(own.empty(), lane >= sampler.active_lanes());
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  sampler.start_next_epoch();
  return all;
}

Indices in_order(int64_t count) {
  Indices all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

SamplerConfig random_config(std::mt19937& random) {
  const auto up_to = [&](int most) { return static_cast<int64_t>(1 + (random() % most)); };
  return {.samples = up_to(200),
          .batch_size = up_to(9),
          .lanes = up_to(7),
          .shuffle = true,
          .seed = up_to(99)};
}

TEST(Sampler, TakesEverySampleOncePerEpochInANewOrder) {
  std::mt19937 random(8);
  for (int trial = 0; trial < 200; ++trial) {
    Sampler sampler(random_config(random));
    Indices first = rest_of_epoch(sampler);
    Indices second = rest_of_epoch(sampler);
    EXPECT_TRUE(first.size() < 12 || first != second);
    for (Indices* epoch : {&first, &second}) {
      std::ranges::sort(*epoch);
      EXPECT_EQ(*epoch, in_order(sampler.config().samples));
    }
  }
}

TEST(Sampler, GoesOnFromItsSavedStateAtAnyStep) {
  std::mt19937 random(9);
  for (int trial = 0; trial < 200; ++trial) {
    Sampler original(random_config(random));
    rest_of_epoch(original);
    for (auto steps = random() % (original.steps_per_epoch() + 1); steps > 0; --steps)
      original.advance();
    Sampler resumed(original.config());
    resumed.restore(original.save());
    for (int epoch = 0; epoch < 2; ++epoch)
      EXPECT_EQ(rest_of_epoch(resumed), rest_of_epoch(original));
  }
}

TEST(Sampler, DropsOnlyTheShortLastStep) {
  Sampler sampler({.samples = 23, .batch_size = 3, .lanes = 2, .drop_last = true});
  EXPECT_EQ(rest_of_epoch(sampler), in_order(18));
}

/// Anything that grew with the size would take terabytes or hours here.
TEST(Sampler, ResumesAtTheEndOfATrillionSamplesFromTwoNumbers) {
  for (const int64_t samples : {int64_t{10'000}, int64_t{1'000'000'000'000}}) {
    Sampler sampler({.samples = samples, .batch_size = 64, .lanes = 4, .shuffle = true});
    const Json state{{"epoch", 1'000'000}, {"position", samples - 100}};
    sampler.restore(state);
    EXPECT_EQ(sampler.save(), state);
    EXPECT_EQ(rest_of_epoch(sampler).size(), 100);
  }
}

TEST(Subset, SplitsIntoTwoSidesThatMakeTheWholeInFileOrder) {
  std::mt19937 random(10);
  for (int trial = 0; trial < 500; ++trial) {
    const auto rows = static_cast<int64_t>(2 + (random() % 300));
    const auto held_out = static_cast<int64_t>(1 + (random() % (rows - 1)));
    const auto [train, validation] = Subset::split(rows, held_out, trial);
    ASSERT_EQ(validation.size(), held_out);
    Indices all;
    for (const Subset& side : {train, validation}) {
      for (int64_t i = 0; i < side.size(); ++i) all.push_back(side.row(i));
      ASSERT_TRUE(std::is_sorted(all.end() - side.size(), all.end()));
    }
    std::ranges::sort(all);
    ASSERT_EQ(all, in_order(rows));
  }
}

TEST(Subset, FollowsItsSeedAndScalesToATrillion) {
  constexpr int64_t kRows = 1'000'000'000'000;
  const auto [train, validation] = Subset::split(kRows, kRows / 5, 1);
  const Subset other = Subset::split(kRows, kRows / 5, 2).second;
  int same = 0;
  for (int64_t i = 0; i < 1000; ++i) same += validation.row(i) == other.row(i) ? 1 : 0;
  EXPECT_NEAR(same, 200, 50);
  EXPECT_EQ(std::max(train.row(train.size() - 1), validation.row(validation.size() - 1)),
            kRows - 1);
}

/// Each row's target is its number.
class NumberedSource final : public Source {
 public:
  NumberedSource() : Source(0, {{{"input", {}}, {"target", {DType::kInt64, {}}}}}) {}
  void read(int64_t row, FieldBuffers into) const override {
    std::memcpy(into.back().data(), &row, sizeof row);
  }
};

TEST(Loader, GivesTheSamplersBatchesOnAnyNumberOfWorkers) {
  std::mt19937 random(11);
  for (int trial = 0; trial < 90; ++trial) {
    Sampler sampler(random_config(random));
    sampler.advance();
    const Range lanes = deal(sampler.config().lanes, 3, static_cast<int64_t>(random() % 3));
    Loader loader({std::make_shared<NumberedSource>(), Subset::all(sampler.config().samples)},
                  sampler, lanes, std::array{0, 1, 8}[trial % 3]);
    for (int step = 0; step < 40; ++step, sampler.advance()) {
      if (sampler.exhausted()) sampler.start_next_epoch();
      for (int64_t lane = lanes.begin; lane < std::min(lanes.end, sampler.active_lanes()); ++lane) {
        const Batch& batch = loader.next();
        const auto* rows = reinterpret_cast<const int64_t*>(batch.fields.back().data());
        ASSERT_EQ(Indices(rows, rows + batch.samples), sampler.indices(lane));
      }
    }
  }
}

}  // namespace
}  // namespace stint
