// Times the ordered exchange of 100 MB and MPI's own, in alternation. Prints two times on a line.

#include <fmt/format.h>
#include <mpi.h>

#include "base/clock.hpp"
#include "comm/lane_sum.hpp"
#include "comm/world.hpp"

namespace stint {
namespace {

void time_both(const Communicator& ranks) {
  constexpr int64_t kElements = 25'000'000;
  constexpr int kRepeats = 12;
  const std::unique_ptr<Transport> transport = make_mpi_transport(ranks);
  const Sharding sharding(kElements, ranks.size());
  LaneSum sum(*transport, ranks.size(), sharding);
  const Buffer<float> gradient(sharding.padded_size());
  const Buffer<float> weights(sharding.padded_size());
  const auto count = static_cast<int>(sharding.shard_size());
  const std::vector<int> counts(ranks.size(), count);

  const auto seconds_of = [&](auto exchange) {
    ranks.barrier();
    const Stopwatch stopwatch;
    exchange();
    ranks.barrier();
    return stopwatch.seconds();
  };
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const double ordered = seconds_of([&] {
      sum.sum_own_lanes(ranks.size(), [](int64_t, std::span<float>, const Ready&) {});
      sum.reduce_scatter();
      transport->gather_shards(sharding, weights.span());
    });
    const double native = seconds_of([&] {
      MPI_Reduce_scatter(gradient.data(), weights.data() + (ranks.rank() * sharding.shard_size()),
                         counts.data(), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, weights.data(), count, MPI_FLOAT,
                    MPI_COMM_WORLD);
    });
    if (ranks.is_root() && repeat >= 2) fmt::print("{} {}\n", ordered, native);
  }
}

}  // namespace
}  // namespace stint

int main() try {
  const stint::World world;
  stint::time_both(world.all());
  world.finish();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
