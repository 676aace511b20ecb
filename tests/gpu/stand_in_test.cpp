// The stand-in notices the mistakes that it is there for, and the transport passes them on.

#include <gtest/gtest.h>

#include "comm/nccl_library.hpp"
#include "device/gpu.hpp"
#include "device/uploader.hpp"
#include "support/device_values.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

/// What a transport of its own throws, from `use` or when it is closed.
std::string error_from(const std::function<void(Transport&, std::span<float>)>& use) {
  const auto transport = make_nccl_transport(test_world().all(), open_gpu(0));
  const Buffer<float> buffer = transport->device().buffer<float>(int64_t{4} * transport->size());
  try {
    use(*transport, buffer.span());
    transport->close();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(StandIn, FailsOnUnequalIds) {
  const Communicator& all = test_world().all();
  ncclUniqueId id{};
  nccl().get_unique_id(&id);
  ncclComm_t comm = nullptr;
  EXPECT_EQ(nccl().comm_init_rank(&comm, all.size(), id, all.rank()),
            all.size() > 1 ? ncclInvalidUsage : ncclSuccess);
}

TEST(StandIn, FailsOnUnmatchedSends) {
  for (const size_t received : {4, 3, 0}) {
    const std::string error = error_from([&](Transport& ranks, std::span<float> buffer) {
      const Transfer send{(ranks.rank() + 1) % ranks.size(), buffer.first(4)};
      const Transfer receive{(ranks.rank() + ranks.size() - 1) % ranks.size(),
                             buffer.last(received)};
      ranks.start_exchange({&send, 1}, {&receive, received > 0 ? 1U : 0U});
    });
    EXPECT_EQ(error.ends_with("do not match"), received != 4) << error;
  }
}

TEST(StandIn, FailsOnCallsInDifferentOrders) {
  const std::string error = error_from([](Transport& ranks, std::span<float> buffer) {
    if (ranks.rank() == 1) ranks.all_gather(buffer);
    ranks.start_reduce_scatter(buffer);
    if (ranks.rank() != 1) ranks.all_gather(buffer);
  });
  EXPECT_EQ(error.ends_with("different calls"), test_world().all().size() > 1) << error;
}

TEST(StandIn, ShowsAMissingEvent) {
  Device& device = test_transport().device();
  const Buffer<float> one = device.buffer_of<float>({1});
  const Buffer<float> copied = device.buffer<float>(1);
  const Buffer<float> seen = device.buffer<float>(1);
  device.copy(one.span(), copied.span(), Stream::kSave);
  device.copy(copied.span(), seen.span());
  EXPECT_EQ(read_back(device, seen.span())[0], 0);
}

TEST(StandIn, TimeGoesToWhatTheGpuDidAndNotToWhereTheHostWaited) {
  Device& device = test_transport().device();
  const Buffer<float> values = device.buffer<float>(1);
  const Buffer<uint64_t> flag = device.buffer<uint64_t>(1);
  Uploader uploader(device, 1);
  const TimelineScope timeline(device.make_timeline());
  for (int step = 0; step < 3; ++step) {
    {
      const ScopedTimer timer(Activity::kData);
      std::array<std::byte, 1> batch{};
      uploader.send(batch);
      uploader.take();
    }
    {
      const ScopedTimer timer(Activity::kUpdate);
      for (int kernel = 0; kernel < 2; ++kernel)
        device.run(kernels::FiniteCheck{values.data(), 1, flag.data()});
    }
    const ScopedTimer timer(Activity::kExchange);
    if (step > 0) device.synchronise();
  }
  EXPECT_EQ(take_time_spent(), (TimeSpent{3, 0, 0, 6, 0, 0}));
}

}  // namespace
}  // namespace stint
