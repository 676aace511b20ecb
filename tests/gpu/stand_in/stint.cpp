// Stint with a stand-in for a GPU. All of its own GPU code runs, but libtorch uses the processor.

#include "engine/torch_device.hpp"
#include "stint/cli/main.hpp"
#include "streams.hpp"

c10::Device stint::torch_device(const Device& /*device*/) { return c10::DeviceType::CPU; }

int main(int argc, char** argv) {
  stint::stand_in::run_default_stream_at_once();
  return stint::main(argc, argv);
}
