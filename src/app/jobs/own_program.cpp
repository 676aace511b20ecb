#include "app/jobs/own_program.hpp"

#include "base/environment.hpp"

namespace stint {
namespace {

std::optional<std::string> wrapper_script;
std::optional<std::string> refusal;
std::optional<std::string> wrapper_python;

}  // namespace

void take_over_from_wrapper() {
  wrapper_script = environment("STINT_WRAPPER");
  if (!wrapper_script) return;
  // The loader keeps the search path that it started with.
  ::unsetenv("LD_LIBRARY_PATH");
  if (const auto outer = environment("STINT_OUTER_LIBRARY_PATH"))
    set_environment("LD_LIBRARY_PATH", outer->c_str());
  wrapper_python = environment("STINT_PYTHON");
  refusal = environment("STINT_NO_TORCH");
  for (const char* name :
       {"STINT_OUTER_LIBRARY_PATH", "STINT_WRAPPER", "STINT_NO_TORCH", "STINT_PYTHON"})
    ::unsetenv(name);
}

const std::optional<std::string>& wrappers_refusal() { return refusal; }

std::string own_python() { return wrapper_python.value_or("python3"); }

Path own_program() {
  return wrapper_script ? Path(*wrapper_script) : std::filesystem::read_symlink("/proc/self/exe");
}

}  // namespace stint
