#include "app/cli/train_flags.hpp"
#include "run/launch.hpp"

namespace stint {

int train_command(const Arguments& arguments) {
  return run_on_ranks("train", arguments, [&] { return read_train_config(arguments); }, launch);
}

}  // namespace stint
