// Runs a GoogleTest suite on every rank of an MPI job. A failure on any rank fails the job.

#include <gtest/gtest.h>

#include "comm/gpu_choice.hpp"
#include "device/cpu.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

std::unique_ptr<Transport> transport;

}  // namespace

const World& test_world() {
  static const World world;
  return world;
}

Transport& test_transport() { return *transport; }

}  // namespace stint

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  stint::flush_denormals();
  const stint::World& world = stint::test_world();
  try {
    stint::transport = stint::open_transport(world, argc > 1 ? argv[1] : "cpu");
    const bool failed = world.all().any(RUN_ALL_TESTS() != 0);
    stint::transport->close();
    stint::transport.reset();
    world.finish();
    return failed ? 1 : 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    world.abort(stint::ExitCode::kFailure);
  }
}
