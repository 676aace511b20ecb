#include <fmt/format.h>

#include "app/cli/train_flags.hpp"
#include "app/selftest/selftest.hpp"

namespace stint {
namespace {

TrainConfig read_selftest_config(const Arguments& arguments) {
  const ParsedFlags flags = parse_flags(arguments, {});
  const auto refuse = [](const std::string& name) {
    throw InputError(fmt::format(
        "selftest has no --{}: it takes --run-dir, --device, --ranks and --hang-timeout", name));
  };
  if (!flags.train.config_files.empty()) refuse("config");
  ConfigBuilder defaults;
  defaults.add_flag(*find_option("run-dir"), ".");
  defaults.add_flag(*find_option("data-path"), std::string(kSyntheticPath));
  defaults.add_flag(*find_option("hang-timeout"), "2m");
  for (const auto& [option, value] : flags.train.flags) {
    const std::string& name = option->name;
    if (name != "run-dir" && name != "device" && name != "ranks" && name != "hang-timeout")
      refuse(name);
  }
  return flags.train.build(defaults);
}

}  // namespace

std::string selftest_help() {
  return R"(Usage: stint selftest [--run-dir DIR] [--device auto|cpu|cuda] [--ranks N] [--hang-timeout TIME]

Start it as you would start training. It tries the ranks, their devices and the file system
of DIR, which is the current directory by default, and then stops, resumes and compares a small
run. It prints one line for each check, leaves no file, and exits 0 only if all hold.

Examples:
  stint selftest --ranks 2
  srun --mpi=pmix --nodes 2 stint selftest --device cuda --run-dir "$SCRATCH"
)";
}

int selftest_command(const Arguments& arguments) {
  return run_on_ranks(
      "selftest", arguments, [&] { return read_selftest_config(arguments); }, selftest);
}

}  // namespace stint
