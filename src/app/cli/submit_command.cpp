#include <algorithm>

#include "app/cli/train_flags.hpp"
#include "app/jobs/batch_script.hpp"
#include "app/jobs/submission.hpp"
#include "preempt/signals.hpp"

namespace stint {
namespace {

const std::vector<OwnFlag> kFlags{
    {"sweep", "FILE", "Queue the unfinished runs of this sweep as one job array"},
    {"throttle", "N", "Run at most N of the sweep's runs at once"},
    {"mpirun", "", "Start the ranks with mpirun instead of srun"},
    {"mpi", "NAME", "The plugin for srun; else one that the site has and Stint's MPI speaks"},
    {"script", "FILE", "Use your own copy of slurm/train.sbatch"}};

std::string script_for(const ParsedFlags& flags) {
  const bool mpirun = flags.text("mpirun") == "true";
  const auto file = flags.text("script");
  if (!file) return std::string(mpirun ? mpirun_script() : srun_script());
  if (mpirun) throw InputError("give one of --mpirun and --script");
  try {
    std::string script = posix_file_system().read_text(*file, int64_t{1} << 20U);
    if (!script.starts_with("#!")) throw Error(*file + " does not start with #!");
    return script;
  } catch (const Error& error) {
    throw InputError(std::string("--script: ") + error.what());
  }
}

/// The train flags again, without this command's own.
Arguments words_of(const TrainFlags& train) {
  Arguments words;
  for (const Path& file : train.config_files) words.insert(words.end(), {"--config", file});
  for (const auto& [option, value] : train.flags) {
    if (option->name == "dry-run" || option->name == "script-path") continue;
    if (option->placeholder.empty()) {
      words.push_back("--" + option->name + (value == "true" ? "" : "=" + value));
    } else {
      words.insert(words.end(), {"--" + option->name, value});
    }
  }
  return words;
}

}  // namespace

std::string submit_help() {
  return flags_help("submit", "[--sweep FILE] [train flags] [SCRIPT.py [args]] -- [sbatch options]",
                    "Check a run or a sweep, and queue it on Slurm until it is finished.", kFlags,
                    /*with_train_flags=*/false) +
         R"(
`stint train --help` lists the train flags. --dry-run prints the script instead.

Examples:
  stint submit --config recipes/mlp.yaml --run-dir runs/mlp -- --ntasks 4 --time 1:00:00
  stint submit --sweep examples/sweep.yaml --throttle 2 --run-dir runs/sweep -- --ntasks 2
)";
}

int submit_command(const Arguments& arguments) {
  restore_default_signals();
  const auto dashes = std::ranges::find(arguments, "--");
  const ParsedFlags flags = parse_flags({arguments.begin(), dashes}, kFlags);
  Submission submission;
  if (dashes != arguments.end()) submission.sbatch_options = {dashes + 1, arguments.end()};
  submission.throttle = flags.integer("throttle", 1);
  submission.script = script_for(flags);
  const bool asks_mpirun = flags.text("mpirun") == "true";
  if (asks_mpirun && flags.text("mpi")) throw InputError("give one of --mpirun and --mpi");
  submission.mpi = asks_mpirun ? "mpirun" : flags.text("mpi").value_or("");
  if (const auto file = flags.text("sweep")) {
    const Sweep sweep(*file, flags.train);
    submission.is_sweep = true;
    for (size_t run = 0; run < sweep.size(); ++run) submission.runs.push_back(sweep.config(run));
  } else {
    if (submission.throttle) throw InputError("--throttle needs --sweep");
    submission.runs = {flags.train.build()};
    submission.train_flags = words_of(flags.train);
  }
  const TrainConfig& first = submission.runs.front();
  if (first.is_script() && !is_plain_file(first.script.path))
    throw InputError("there is no script " + first.script.path);
  if (first.is_script() && !first.given.contains("run-dir"))
    throw InputError("give --run-dir: the script is not run here, so its own run_dir is not known");
  submit(posix_file_system(), submission);
  return 0;
}

}  // namespace stint
