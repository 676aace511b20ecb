#include "data/permutation.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>
#include <set>

namespace stint {
namespace {

/// How many standard deviations the counts' chi-square lies from that of an even spread.
double unevenness(const std::vector<double>& counts) {
  const auto cells = static_cast<double>(counts.size());
  const double expected = std::accumulate(counts.begin(), counts.end(), 0.0) / cells;
  double chi_square = 0;
  for (const double count : counts)
    chi_square += (count - expected) * (count - expected) / expected;
  return (chi_square - (cells - 1)) / std::sqrt(2 * (cells - 1));
}

TEST(Permutation, IsABijectionForAnySize) {
  std::mt19937_64 random(4);
  std::vector<int64_t> sizes{1023, 1024, 1025, 4096, 65535, 65536, 65537, 99991};
  for (int64_t size = 1; size <= 300; ++size) sizes.push_back(size);
  for (int i = 0; i < 30; ++i) sizes.push_back(static_cast<int64_t>(1 + (random() % 20'000)));
  for (const int64_t size : sizes) {
    const Permutation order(size, random());
    std::vector<bool> seen(size);
    for (int64_t position = 0; position < size; ++position) {
      ASSERT_FALSE(seen.at(order(position))) << size;
      seen[order(position)] = true;
    }
  }
}

TEST(Permutation, SpreadsOverHugeSizes) {
  for (const int64_t size : {int64_t{1'000'000'000'000}, std::numeric_limits<int64_t>::max()}) {
    const Permutation order(size, 5);
    std::set<int64_t> seen;
    std::vector<double> counts(100);
    for (int64_t position = 0; position < 20'000; ++position) {
      ASSERT_TRUE(seen.insert(order(position)).second);
      ++counts.at(order(position) / ((size / 100) + 1));
    }
    EXPECT_LT(unevenness(counts), 4);
  }
}

TEST(Permutation, GivesEveryOrderOfASmallSetEqually) {
  std::map<std::vector<int64_t>, double> orders;
  for (uint64_t key = 0; key < 12'000; ++key) {
    const Permutation order(5, key);
    ++orders[{order(0), order(1), order(2), order(3), order(4)}];
  }
  ASSERT_EQ(orders.size(), 120);
  std::vector<double> counts;
  counts.reserve(orders.size());
  for (const auto& [order, count] : orders) counts.push_back(count);
  EXPECT_LT(unevenness(counts), 4);
}

TEST(Permutation, LeavesNoTraceOfPositionNeighbourOrOtherKey) {
  constexpr int64_t kSize = 100'003;
  const Permutation order(kSize, 6);
  const Permutation other(kSize, 7);
  const std::vector<std::function<int64_t(int64_t)>> partners{
      [](int64_t i) { return i; }, [&](int64_t i) { return order((i + 1) % kSize); },
      [&](int64_t i) { return order((i + 512) % kSize); }, other};
  for (const auto& partner : partners) {
    std::vector<double> high_bits(256);
    std::vector<double> low_bits(256);
    for (int64_t i = 0; i < kSize; ++i) {
      ++high_bits[(order(i) * 16 / kSize * 16) + (partner(i) * 16 / kSize)];
      ++low_bits[(order(i) % 16 * 16) + (partner(i) % 16)];
    }
    EXPECT_LT(unevenness(high_bits), 4);
    EXPECT_LT(unevenness(low_bits), 4);
  }
}

}  // namespace
}  // namespace stint
