#include <cstdio>
#include <cstdlib>

#include "stint/cli/main.hpp"

namespace {

void before_libraries(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  stint::prepare_process();
}

[[gnu::section(".preinit_array"), gnu::used]] const auto kBeforeLibraries = &before_libraries;

}  // namespace

int main(int argc, char** argv) {
  const int code = stint::main(argc, argv);
  // All of Stint's own has ended. libtorch would take its table of operators apart, one by one.
  std::fflush(nullptr);
  std::_Exit(code);
}
