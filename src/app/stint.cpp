#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "app/cli/commands.hpp"
#include "stint/cli/main.hpp"

namespace {

/// An Open MPI that links UCX takes 0.4 s to load, in which UCX patches `mmap` for the network's
/// sake. Only the environment can prevent that, so a command that needs no network starts again
/// with it.
void skip_ucx_hooks(char** argv, char** environment) {
  std::vector<const char*> entries{"UCX_MEM_EVENTS=no"};
  for (; *environment != nullptr; ++environment) {
    if (std::string_view(*environment).starts_with("UCX_MEM_EVENTS=")) return;
    entries.push_back(*environment);
  }
  entries.push_back(nullptr);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes it.
  const auto* program = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  ::execve(program, argv, const_cast<char**>(entries.data()));
}

/// Whether it is a launch whose ranks will talk through shared memory alone, as `World` has them.
bool stays_on_this_machine(std::string_view command, char** environment) {
  // The C library has no environment yet.
  const auto value = [&](std::string_view start) {
    for (char** entry = environment; *entry != nullptr; ++entry) {
      if (const std::string_view own = *entry; own.starts_with(start))
        return own.substr(start.size());
    }
    return std::string_view();
  };
  const std::string_view ranks = value("OMPI_COMM_WORLD_SIZE=");
  const bool is_local = ranks.empty() ? value("PMIX_RANK=").empty() && value("PMI_RANK=").empty()
                                      : ranks == value("OMPI_COMM_WORLD_LOCAL_SIZE=");
  return is_local && value("OMPI_MCA_pml=").empty() && value("OMPI_MCA_btl=").empty() &&
         value("OMPI_MCA_mtl=").empty() &&
         (command == "train" || command == "eval" || command == "predict");
}

void before_libraries(int argc, char** argv, char** environment) {
  if (argc > 1 && (stint::computes_nothing(argv[1]) || stays_on_this_machine(argv[1], environment)))
    skip_ucx_hooks(argv, environment);
  stint::prepare_process();
}

[[gnu::section(".preinit_array"), gnu::used]] const auto kBeforeLibraries = &before_libraries;

}  // namespace

int main(int argc, char** argv) {
  const int code = stint::main(argc, argv);
  // Stint has cleaned up. Skip the static destructors: libtorch's unregister every operator.
  std::fflush(nullptr);
  std::_Exit(code);
}
