#include "comm/gpu_choice.hpp"

#include <gtest/gtest.h>

#include "comm/mpi_handle.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

/// Pretends that each two ranks have a node.
class GpuChoice : public testing::Test {
 protected:
  GpuChoice() {
    check_mpi(MPI_Comm_split(all.handle().comm, all.rank() / 2, 0, &pair->comm), "MPI_Comm_split");
  }

  std::optional<int> choose(const std::vector<int>& slots, const char* wanted = "cuda") const {
    std::vector<std::string> visible;
    visible.reserve(slots.size());
    for (const int slot : slots)
      visible.push_back(std::to_string(all.rank() / 2) + ":" + std::to_string(slot));
    return choose_gpu(all, Communicator(pair), wanted, {visible, "none"});
  }

  const Communicator& all = test_world().all();
  std::shared_ptr<Communicator::Handle> pair = std::make_shared<Communicator::Handle>();
};

TEST_F(GpuChoice, GoesByTheRankOnTheNode) { EXPECT_EQ(choose({0, 1, 2}), all.rank() % 2); }

TEST_F(GpuChoice, TakesTheOneThatSlurmShows) { EXPECT_EQ(choose({all.rank() % 2}), 0); }

TEST_F(GpuChoice, AutoTakesGpusOnAllRanksOrOnNone) {
  EXPECT_EQ(choose({}, "auto"), std::nullopt);
  EXPECT_EQ(choose({0, 1}, "auto"), all.rank() % 2);
  const auto some = [&] { choose(all.is_root() ? std::vector{0} : std::vector<int>{}, "auto"); };
  EXPECT_EQ(failure_of(some) != nullptr, all.size() > 1);
}

TEST_F(GpuChoice, RefusesNoneOrASharedOne) {
  EXPECT_THROW(choose(all.is_root() ? std::vector<int>{} : std::vector{0, 1}), AgreedError);
  EXPECT_EQ(failure_of([&] { choose({0}); }) != nullptr, all.size() > 1);
}

}  // namespace
}  // namespace stint
