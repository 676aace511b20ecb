#include "stint/cli/main.hpp"

namespace {

void before_libraries(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  stint::prepare_process();
}

[[gnu::section(".preinit_array"), gnu::used]] const auto kBeforeLibraries = &before_libraries;

}  // namespace

int main(int argc, char** argv) { return stint::main(argc, argv); }
