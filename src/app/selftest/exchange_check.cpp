#include <fmt/format.h>

#include "app/selftest/checks.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"
#include "comm/lane_sum.hpp"
#include "comm/lane_tree.hpp"

namespace stint::checks {
namespace {

/// Two buckets.
constexpr int64_t kGradientFloats = int64_t{8} << 20U;
constexpr int kTimedRounds = 10;

float sum_of_lanes(Range node, int64_t index) {
  if (node.size() == 1) return uneven_value(node.begin, index);
  const auto [left, right] = lane_tree::children(node);
  return sum_of_lanes(left, index) + sum_of_lanes(right, index);
}

/// Each rank checks its own shard, and that it has the same whole as rank 0.
void check_sums(const Communicator& ranks, const Sharding& sharding, const std::string& bytes) {
  const std::string checksum = checksum_of(bytes_of(bytes));
  const std::string first = ranks.broadcast(checksum);
  const auto* sums = reinterpret_cast<const float*>(bytes.data());
  ranks.agree([&] {
    for (const Range piece : sharding.shard(ranks.rank())) {
      for (int64_t i = piece.begin; i < piece.end; ++i) {
        if (sums[i] != sum_of_lanes({0, ranks.size()}, i))
          throw Error(fmt::format("a gradient arrived wrong on {}", host_name()));
      }
    }
    if (checksum != first) throw Error(fmt::format("weights arrived wrong on {}", host_name()));
  });
}

}  // namespace

std::string exchange(const Communicator& ranks, Transport& transport) {
  Device& device = transport.device();
  const Sharding sharding(kGradientFloats, ranks.size());
  LaneSum lanes(transport, ranks.size(), sharding);
  const auto exchange_once = [&](const LaneSum::Lane& lane) {
    lanes.sum_own_lanes(ranks.size(), lane);
    const std::span<float> sum = lanes.reduce_scatter();
    transport.gather_shards(sharding, sum);
    return sum;
  };
  const Buffer<float> own = device.buffer_of(uneven_values(sharding.padded_size(), ranks.rank()));
  const std::span<float> sum = exchange_once(
      [&](int64_t, std::span<float> into, const Ready&) { device.copy(own.span(), into); });
  check_sums(ranks, sharding, bytes_on_host(device, sum));
  if (ranks.size() == 1) return "with one rank, nothing travels";

  const Stopwatch stopwatch;
  for (int round = 0; round < kTimedRounds; ++round)
    exchange_once([](int64_t, std::span<float>, const Ready&) {});
  device.synchronise();
  const double seconds = stopwatch.seconds() / kTimedRounds;
  const auto bytes = static_cast<int64_t>(sum.size_bytes());
  return fmt::format("{} sums and gathers {} exactly, in {:.3g} ms: {:.3g} GB/s", transport.name(),
                     rounded_size_text(bytes), seconds * 1e3,
                     static_cast<double>(bytes) / seconds / 1e9);
}

}  // namespace stint::checks
