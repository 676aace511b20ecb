#include <gtest/gtest.h>

#include "comm/node_memory.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

TEST(Communicator, OneRanksErrorReachesAllWithItsCode) {
  const Communicator& ranks = test_world().all();
  try {
    ranks.agree([&] {
      if (ranks.rank() == ranks.size() - 1) throw InputError("bad shard");
    });
    ADD_FAILURE() << "nothing was thrown";
  } catch (const AgreedError& error) {
    EXPECT_EQ(error.code(), ExitCode::kBadInput);
    EXPECT_TRUE(std::string(error.what()).starts_with("bad shard"));
  }
}

TEST(NodeMemory, EveryRankSeesWhatTheOthersWrote) {
  const Communicator& node = test_world().node();
  const NodeMemory memory(node, node.size());
  EXPECT_TRUE(memory.shared());
  memory.span()[node.rank()] = static_cast<std::byte>(node.rank() + 1);
  node.barrier();
  for (int rank = 0; rank < node.size(); ++rank)
    EXPECT_EQ(static_cast<int>(memory.span()[rank]), rank + 1);
}

}  // namespace
}  // namespace stint
