#include <fmt/format.h>

#include "app/cli/commands.hpp"
#include "app/jobs/comparison.hpp"
#include "preempt/signals.hpp"

namespace stint {

std::string compare_help() {
  return R"(Usage: stint compare RUN RUN

Says whether two runs are the same, bit for bit. If not, it gives the first recorded step at
which they differ, and the settings, data, builds and hardware that differ. Exits 0 only if
they are the same, and 1 if they differ. A lower --log-interval makes that step more exact.
)";
}

int compare_command(const Arguments& arguments) {
  restore_default_signals();
  if (arguments.size() != 2 || arguments[0].starts_with('-') || arguments[1].starts_with('-'))
    throw InputError("give two run directories: stint compare RUN RUN");
  const Comparison found = compare_runs(posix_file_system(), arguments[0], arguments[1]);
  for (const std::string& line : found.lines) fmt::print("{}\n", line);
  return found.is_same ? 0 : static_cast<int>(ExitCode::kFailure);
}

}  // namespace stint
