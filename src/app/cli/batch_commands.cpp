#include <fmt/format.h>

#include "app/cli/train_flags.hpp"
#include "app/jobs/mpi_choice.hpp"
#include "app/jobs/requeue.hpp"
#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "preempt/slurm.hpp"

namespace stint {

std::string requeue_help() {
  return R"(Usage: stint should-requeue EXIT_CODE [train flags]

For batch scripts, after srun or mpirun has returned EXIT_CODE. Exits 0 if the run needs
another launch: it stopped early, a rank died or none started, it has no STOP file, and it
is within --max-failed-launches. It counts that launch. If STINT_RESTARTS_MADE is set, and
is below --restarts, it exits 5 in place of 0 for a launch that may be made again in place.
)";
}

int requeue_command(const Arguments& arguments) {
  using Next = RequeueDecision::Next;
  const auto code = parse_integer(arguments.empty() ? "" : arguments.front());
  if (!code) throw InputError("give the launcher's exit code first: stint should-requeue 75 ...");
  RequeueDecision decision{Next::kEnd, "its flags or config are not valid"};
  try {
    TrainConfig config;
    // The launch has said what is wrong with them.
    if (!refusal_of([&] { config = read_train_config({arguments.begin() + 1, arguments.end()}); }))
      decision = decide_requeue(posix_file_system(), config, static_cast<int>(*code),
                                environment_integer(kRestartsVariable));
  } catch (const PassingError& error) {
    decision = {Next::kRequeue, error.what()};
  }
  const char* action = decision.next == Next::kRequeue ? "requeueing" : "not requeueing";
  log::info("{}: {}", decision.next == Next::kRestart ? "restarting in place" : action,
            decision.reason);
  return static_cast<int>(decision.next);
}

std::string choose_mpi_help() {
  return R"(Usage: stint choose-mpi LIST

For batch scripts. LIST is what `srun --mpi=list` prints. Prints the plugin among those that
starts ranks of the MPI that Stint has loaded, or else `mpirun`.
)";
}

int choose_mpi_command(const Arguments& arguments) {
  if (arguments.size() != 1)
    throw InputError("give one list: stint choose-mpi \"$(srun --mpi=list)\"");
  fmt::print("{}\n", choose_mpi(arguments.front()));
  return 0;
}

std::string pin_gpu_help() {
  return R"(Usage: stint pin-gpu TYPE [train flags]

For batch scripts, in a job that has GPUs of this TYPE. Prints the type that the job had
when it first ran. Exits 5 if that is another, once for each job.
)";
}

int pin_gpu_command(const Arguments& arguments) {
  if (arguments.empty()) throw InputError("give the type first: stint pin-gpu a100 ...");
  GpuPin pin{arguments.front(), false};
  // The launch will say what is wrong.
  failure_of([&] {
    const TrainConfig config = read_train_config({arguments.begin() + 1, arguments.end()});
    if (!config.dry_run) pin = pin_gpu_type(posix_file_system(), config.run_dir, pin.type);
  });
  fmt::print("{}\n", pin.type);
  return pin.goes_back ? 5 : 0;
}

}  // namespace stint
