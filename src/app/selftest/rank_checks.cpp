#include <fmt/format.h>

#include "app/selftest/checks.hpp"
#include "base/text.hpp"
#include "run/lane_plan.hpp"
#include "train/backend.hpp"

namespace stint::checks {

std::string ranks(const World& world, const Transport& transport) {
  const Communicator& all = world.all();
  const Device& device = transport.device();
  const std::string own = fmt::format("{}; {}", device.kind(), backend_spec().name);
  const std::string first = all.broadcast(own);
  all.agree([&] {
    if (own == first) return;
    throw Error(
        fmt::format("rank 0 has [{}], but {} has [{}], so they round differently. Ask for nodes of "
                    "one kind, as with --constraint, and give them one environment",
                    first, host_name(), own));
  });
  return fmt::format("{} on {}, each with {} and {}: {}", counted(all.size(), "rank"),
                     counted(world.node_count(), "node"), counted(share_of_cores(world), "core"),
                     device.is_gpu() ? "a GPU" : "no GPU", own);
}

/// Every product and sum is an integer below 2^24, so any order gives the same bits. The left
/// operands have 13 bits, which TF32 and bfloat16 would round.
std::string matmul(const World& world, Device& device) {
  constexpr int64_t kSize = 256;
  const auto integers = [](uint64_t key, int64_t most) {
    std::vector<float> values(kSize * kSize);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(static_cast<int64_t>(random_at(key, i) % (2 * most)) - most);
    return values;
  };
  const std::vector<float> a = integers(1, 8192);
  const std::vector<float> b = integers(2, 4);
  const int64_t threads = share_of_cores(world);
  world.all().agree([&] {
    const std::vector<float> product = backend_spec().multiply(device, a, b, kSize, threads);
    for (int64_t i = 0; i < kSize * kSize; ++i) {
      float exact = 0;
      for (int64_t k = 0; k < kSize; ++k)
        exact += a[(i / kSize * kSize) + k] * b[(i % kSize * kSize) + k];
      if (product[i] != exact)
        throw Error(
            fmt::format("on {}, an fp32 product gives {} for {}", host_name(), product[i], exact));
    }
  });
  return fmt::format("a product of {0} x {0} in fp32 is exact on every rank", kSize);
}

}  // namespace stint::checks
