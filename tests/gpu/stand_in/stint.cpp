// Stint with a stand-in for a GPU. All of its own GPU code runs, but libtorch uses the CPU.

#include "backends/libtorch/engine/libtorch_backend.hpp"
#include "backends/libtorch/engine/torch_device.hpp"
#include "stint/cli/main.hpp"
#include "streams.hpp"

c10::Device stint::torch_device(const Device& /*device*/) { return c10::DeviceType::CPU; }

int main(int argc, char** argv) {
  stint::stand_in::run_default_stream_at_once();
  stint_register_libtorch();
  return stint::main(argc, argv);
}
