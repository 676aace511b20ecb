#include "stint/cli/on_ranks.hpp"
#include "stint/cli/train_flags.hpp"
#include "stint/train/launch.hpp"

namespace stint {

int train_command(const Arguments& arguments) {
  return run_on_ranks("train", arguments, [&] { return read_train_config(arguments); }, launch);
}

}  // namespace stint
