#include "app/cli/train_flags.hpp"
#include "app/jobs/script_launch.hpp"
#include "run/launch.hpp"

namespace stint {

int train_command(const Arguments& arguments) {
  if (names_script(arguments)) {
    const TrainConfig config = read_train_config(arguments);
    if (!starts_own_ranks(config)) become_script(config);
  }
  return run_on_ranks("train", arguments, [&] { return read_train_config(arguments); }, launch);
}

}  // namespace stint
