#include "app/cli/train_flags.hpp"
#include "app/jobs/submission.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace stint {

std::string requeue_help() {
  return R"(Usage: stint should-requeue EXIT_CODE [train flags]

For batch scripts, after srun or mpirun has returned EXIT_CODE. Exits 0 if the run needs
another launch: it stopped early or a rank died, it has no STOP file, and it is within
--max-failed-launches. It counts that launch, and does not talk to Slurm.
)";
}

int requeue_command(const Arguments& arguments) {
  const auto code = parse_integer(arguments.empty() ? "" : arguments.front());
  if (!code) throw InputError("give the launcher's exit code first: stint should-requeue 75 ...");
  RequeueDecision decision{false, "its flags or config are not valid"};
  TrainConfig config;
  // The launch has said what is wrong with them.
  if (!failure_of([&] { config = read_train_config({arguments.begin() + 1, arguments.end()}); })) {
    decision = decide_requeue(posix_file_system(), config, static_cast<int>(*code));
  }
  log::info("{}: {}", decision.requeue ? "requeueing" : "not requeueing", decision.reason);
  return decision.requeue ? 0 : 1;
}

}  // namespace stint
