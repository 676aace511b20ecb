// Runs a GoogleTest suite on every rank of an MPI job. A failure on any rank fails the job.

#include <gtest/gtest.h>

#include "support/mpi_test.hpp"

namespace stint {

const World& test_world() {
  static const World world;
  return world;
}

}  // namespace stint

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const stint::World& world = stint::test_world();
  const bool failed = world.all().any(RUN_ALL_TESTS() != 0);
  world.finish();
  return failed ? 1 : 0;
}
