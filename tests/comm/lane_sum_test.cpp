#include "comm/lane_sum.hpp"

#include <gtest/gtest.h>

#include <random>

#include "support/device_values.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

using Vectors = std::vector<std::vector<float>>;

float tree_sum(const Vectors& lanes, int64_t begin, int64_t end, int64_t active, int64_t element) {
  if (end - begin == 1) return lanes[begin][element];
  const int64_t middle = (begin + end) / 2;
  const float left = tree_sum(lanes, begin, middle, active, element);
  return middle < active ? left + tree_sum(lanes, middle, end, active, element) : left;
}

/// Lanes that are written from the end in stretches, as a backward pass does.
class Lanes {
 public:
  Lanes(int64_t count, int64_t elements, int64_t bucket_bytes, LaneSumOptions options)
      : elements_(elements),
        sharding_(elements, transport_.size(), bucket_bytes),
        sum_(transport_, count, sharding_, options) {
    for (int64_t lane = 0; lane < count; ++lane) {
      values_.push_back(rough_values(elements, lane));
      on_device_.push_back(device_.buffer_of(values_.back()));
    }
  }

  /// Returns the whole sum, with its padding. The rank's last lane throws halfway if it `fails`.
  std::vector<float> step(int64_t active, bool fails = false) {
    const Range own = intersect(sum_.own_lanes(), {0, active});
    int64_t next = own.begin;
    const auto run = [&](int64_t lane, std::span<float> into, const Ready& ready) {
      EXPECT_EQ(lane, next++);
      for (int64_t end = elements_; end > 0; end -= 300) {
        if (fails && next == own.end && end <= elements_ / 2) throw Error("a lane failed");
        const Range part{std::max<int64_t>(0, end - 300), end};
        device_.copy(part_of(on_device_[lane].span(), part), part_of(into, part));
        if (ready) ready(part.begin);
      }
    };
    EXPECT_EQ(failure_of([&] { sum_.sum_own_lanes(active, run); }) != nullptr,
              fails && !own.empty());
    EXPECT_EQ(next, own.end);
    const Buffer<float> whole = device_.buffer<float>(sharding_.padded_size());
    device_.copy(sum_.reduce_scatter(), whole.span());
    transport_.gather_shards(sharding_, whole.span());
    return read_back(device_, whole.span());
  }

  std::vector<float> expected(int64_t active) const {
    std::vector<float> sums(sharding_.padded_size());
    for (int64_t i = 0; i < elements_; ++i)
      sums[i] = tree_sum(values_, 0, std::ssize(values_), active, i);
    return sums;
  }

 private:
  Transport& transport_ = test_transport();
  Device& device_ = transport_.device();
  int64_t elements_;
  Sharding sharding_;
  LaneSum sum_;
  Vectors values_;
  std::vector<Buffer<float>> on_device_;
};

TEST(LaneSum, GivesTheBitsOfTheOneTreeForAnyLanesAndBuckets) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 24; ++trial) {
    const auto count = static_cast<int64_t>(1 + (random() % (trial % 2 == 0 ? 5 : 37)));
    const auto elements = static_cast<int64_t>(1 + (random() % 6000));
    Lanes lanes(count, elements, trial % 3 == 0 ? 1 << 30 : 1 << (10 + (random() % 5)),
                {.overlap = trial % 4 != 0});
    for (const int64_t active : {count, static_cast<int64_t>(1 + (random() % count)), count})
      EXPECT_EQ(lanes.step(active), lanes.expected(active)) << active << " of " << count;
  }
}

TEST(LaneSum, NativeSumsTheSameInSomeOrder) {
  for (const int64_t count : {1, 3, 11}) {
    Lanes lanes(count, 5000, 4096, {.native = true});
    for (const int64_t active : {count, (count + 1) / 2, count}) {
      const std::vector<float> got = lanes.step(active);
      const std::vector<float> expected = lanes.expected(active);
      float worst = 0;
      for (size_t i = 0; i < got.size(); ++i)
        worst = std::max(worst, std::abs(got[i] - expected[i]));
      EXPECT_LT(worst, 1e-3);
    }
  }
}

TEST(LaneSum, AFailedLaneLeavesTheRanksInStep) {
  Lanes lanes(5, 6000, 2048, {});
  lanes.step(5, /*fails=*/test_transport().rank() == 0);
  EXPECT_EQ(lanes.step(5), lanes.expected(5));
}

/// Counts the exchanges, and moves nothing.
class NotingTransport final : public Transport {
 public:
  using Transport::Transport;

  Device& device() const override { return cpu_device(); }
  std::string name() const override { return "notes"; }
  void start_exchange(std::span<const Transfer> /*sends*/,
                      std::span<const Transfer> /*receives*/) override {
    ++started;
  }
  void start_reduce_scatter(std::span<float> /*buffer*/) override {}
  void finish() override {}
  void all_gather(std::span<float> /*buffer*/) override {}
  void merge(std::span<uint64_t> /*words*/) override {}

  int started = 0;
};

TEST(LaneSum, StartsEachBucketOnceTheLastLaneHasWrittenIt) {
  NotingTransport transport(test_world().all());
  if (transport.size() == 1) return;
  const Sharding sharding(4 * kernels::kBlock * transport.size(), transport.size(), 1);
  LaneSum sum(transport, int64_t{2} * transport.size(), sharding);
  sum.sum_own_lanes(int64_t{2} * transport.size(), [&](int64_t lane, auto, const Ready& ready) {
    EXPECT_EQ(static_cast<bool>(ready), lane % 2 == 1);
    if (!ready) return;
    ready(sharding.bucket(3).begin + 1);
    EXPECT_EQ(transport.started, 0);
    ready(sharding.bucket(2).begin);
    EXPECT_EQ(transport.started, 2);
  });
  sum.reduce_scatter();
  EXPECT_EQ(transport.started, 4);
}

TEST(Transport, MergeAddsWordsExactly) {
  Transport& transport = test_transport();
  const uint64_t odd = 0xfff8'0000'0000'0001;
  const Buffer<uint64_t> own =
      transport.device().buffer_of<uint64_t>({1, transport.rank() == 0 ? odd : 0});
  const Buffer<uint64_t> words = transport.device().buffer<uint64_t>(2);
  transport.device().copy(own.span(), words.span());
  transport.merge(words.span());
  EXPECT_EQ(read_back(transport.device(), words.span()),
            (std::vector{static_cast<uint64_t>(transport.size()), odd}));
}

}  // namespace
}  // namespace stint
