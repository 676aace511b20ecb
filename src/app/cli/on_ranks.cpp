#include <nlohmann/json.hpp>

#include "app/cli/commands.hpp"
#include "app/jobs/local_ranks.hpp"
#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "comm/world.hpp"
#include "preempt/slurm.hpp"
#include "preempt/watchdog.hpp"
#include "run/launch.hpp"
#include "run/options.hpp"

namespace stint {

bool starts_own_ranks(const TrainConfig& config) {
  const Launcher launcher = Launcher::detect();
  if (config.restarts > 0 && launcher.name.empty() && !environment(kRestartsVariable)) return true;
  return config.ranks > 1 && launcher.size == 1 && launcher.name != "mpirun";
}

int run_on_ranks(const std::string& command, const Arguments& arguments,
                 const std::function<TrainConfig()>& read,
                 const std::function<ExitCode(const World&, const TrainConfig&)>& work) {
  // The flags set the timeout for starting MPI, so they are read first. An error in them is held
  // until MPI is up, so that only rank 0 prints it.
  TrainConfig config;
  const std::exception_ptr bad_input = failure_of([&] { config = read(); });

  const Launcher launcher = Launcher::detect();
  if (starts_own_ranks(config)) {
    Arguments words = arguments;
    words.insert(words.begin(), command);
    return run_local_ranks(config.ranks.value_or(1), config.restarts.value_or(0), words);
  }
  watch_this_thread(phases().main);
  const Watchdog watchdog(config.hang_timeout, launcher.rank == 0);
  const Phase phase("starting or ending MPI");
  const World world;
  if (const auto split_world = failure_of([&] { check_one_world(launcher, world.all().size()); })) {
    world.finish();
    std::rethrow_exception(split_world);
  }
  log::set_rank(world.all().rank());

  ExitCode code = ExitCode::kFailure;
  try {
    world.all().agree_on(bad_input);
    check_ranks_agree(world.all(), config);
    code = work(world, config);
  } catch (const AgreedError& error) {
    code = error.code();
    if (world.all().is_root()) {
      log::write(code == ExitCode::kRunAgain ? log::Level::kWarning : log::Level::kError,
                 error.what());
    }
  } catch (const std::exception& error) {
    log::write(log::Level::kError,
               fmt::format("after step {}: {}", phases().step.load(), error.what()));
    world.abort(exit_code_of(error));
  }
  std::fflush(stdout);
  world.finish();
  return hand_over_exit_code(static_cast<int>(code), world.all().is_root());
}

}  // namespace stint
