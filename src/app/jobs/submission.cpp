#include "app/jobs/submission.hpp"

#include <nlohmann/json.hpp>

#include <set>

#include "app/jobs/batch_script.hpp"
#include "app/jobs/own_program.hpp"
#include "app/jobs/run_status.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "checkpoint/directory_lock.hpp"
#include "io/subprocess.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/launch.hpp"
#include "run/options.hpp"
#include "run/yaml.hpp"

namespace stint {
namespace {

constexpr const char* kSubmissionsFolder = "submissions";

void check_options(const Submission& submission) {
  const std::vector<std::string>& options = submission.sbatch_options;
  if (sbatch_option(options, "array", 'a')) {
    throw InputError("leave --array out: `stint submit --sweep FILE --throttle N` sets it");
  }
  if (!options.empty() && !options.front().starts_with('-')) {
    throw InputError(fmt::format("only sbatch options may follow `--`, not '{}'", options.front()));
  }
  const std::string nodes =
      sbatch_option(options, "nodes", 'N')
          .value_or(sbatch_option(script_options(submission.script), "nodes", 'N').value_or(""));
  for (const TrainConfig& run : submission.runs) {
    if (run.ranks) throw InputError("--ranks is for a workstation. Ask Slurm with `-- --ntasks N`");
    if (is_node_range(nodes) && !run.global_batch_size) {
      throw InputError(
          fmt::format("with --nodes {} the batch would depend on what Slurm grants first: give "
                      "--global-batch-size",
                      nodes));
    }
  }
}

/// The user's pending and running jobs, with each array task on its own.
std::set<std::string> queued_jobs() {
  const auto answer = run_program({"squeue", "--noheader", "--array", "--me", "--format", "%i"},
                                  {.timeout = 60, .hide_errors = true});
  const auto ids = split(answer ? answer->output : "", '\n');
  return {ids.begin(), ids.end()};
}

/// For each run, why it needs no job although it may be unfinished, or an empty text.
std::vector<std::string> find_busy(FileSystem& files, const Submission& submission) {
  std::vector<Path> directories;
  directories.reserve(submission.runs.size());
  for (const TrainConfig& run : submission.runs) directories.emplace_back(run.run_dir);
  std::vector<std::string> reasons(directories.size());
  // A job that waits for another is meant to follow it.
  if (sbatch_option(submission.sbatch_options, "dependency", 'd')) return reasons;
  const std::vector<bool> running = DirectoryLock::have_live_owners(files, directories);
  std::optional<std::set<std::string>> queued;
  for (size_t i = 0; i < directories.size(); ++i) {
    const std::string job(trim(files.read_note(directories[i] / kJobFile)));
    if (!job.empty() && !queued) queued = queued_jobs();
    if (running[i]) reasons[i] = "is running";
    if (!job.empty() && queued && queued->contains(job))
      reasons[i] = "is queued or running as job " + job;
  }
  return reasons;
}

std::vector<size_t> choose_runs(FileSystem& files, const Submission& submission) {
  const std::vector<std::string> busy = find_busy(files, submission);
  if (!submission.is_sweep && !busy.front().empty()) {
    throw RunDirectoryError(fmt::format("{} {}", submission.runs.front().run_dir, busy.front()));
  }
  RunChecker checker;
  std::vector<size_t> chosen;
  for (size_t i = 0; i < submission.runs.size(); ++i) {
    const TrainConfig& run = submission.runs[i];
    std::string reason = busy[i];
    try {
      if (reason.empty() && checker.is_finished(run)) reason = "is finished";
    } catch (const Error& error) {
      if (!submission.is_sweep) throw;
      throw Error(fmt::format("{}: {}", Path(run.run_dir).filename().string(), error.what()),
                  error.code());
    }
    if (reason.empty() && files.exists(Path(run.run_dir) / kStopFile)) reason = "has a STOP file";
    if (reason.empty()) chosen.push_back(i);
    if (!reason.empty()) fmt::print(stderr, "Not queued: {} {}\n", run.run_dir, reason);
  }
  return chosen;
}

/// Writes one submission's files, and hands them to sbatch.
class Dispatch {
 public:
  Dispatch(FileSystem& files, const Submission& submission, std::vector<size_t> tasks)
      : files_(files), submission_(submission), tasks_(std::move(tasks)) {
    const Path first = submission.runs.front().run_dir;
    const Path all = (submission.is_sweep ? first.parent_path() : first) / kSubmissionsFolder;
    for (int number = 1; folder_.empty() || files.exists(folder_); ++number) {
      folder_ = all / std::to_string(number);
    }
  }

  std::string script() const {
    std::string lines;
    if (submission_.is_sweep) {
      lines = fmt::format("#SBATCH --array={}{}\n", array_ranges(tasks_),
                          submission_.throttle ? fmt::format("%{}", *submission_.throttle) : "");
    }
    const Path program = own_program();
    lines +=
        fmt::format("\n# Submitted with: {}\ncd {} || exit\nPATH={}:$PATH\n",
                    shell_words(command()), shell_quote(std::filesystem::current_path().string()),
                    shell_quote(program.parent_path().string()));
    if (program.filename() != "stint")
      lines += fmt::format("STINT_PROGRAM={}\n", shell_quote(program.string()));
    if (!submission_.is_sweep) {
      return insert_after_header(submission_.script,
                                 lines + "set -- " + shell_words(submission_.train_flags) + "\n");
    }
    for (const size_t task : tasks_) {
      lines += fmt::format("# Task {}: {}\n", task,
                           Path(submission_.runs[task].run_dir).filename().string());
    }
    lines += fmt::format("set -- --config {}\"$SLURM_ARRAY_TASK_ID\".yaml\n",
                         shell_quote((folder_ / "task-").string()));
    return insert_after_header(submission_.script, lines);
  }

  /// Returns the job's id.
  std::string send(const Environment& environment) {
    write_files();
    const auto result = run_program(command(), {.environment = environment, .timeout = {}});
    const std::string job = result ? split(split(result->output, '\n').front(), ';').front() : "";
    if (!parse_integer(job)) {
      files_.remove_tree(folder_);
      if (!result) throw Error("cannot run sbatch: is this a Slurm cluster's login node?");
      constexpr size_t kUsualArraySize = 1001;
      throw InputError(tasks_.back() < kUsualArraySize
                           ? "sbatch queued nothing"
                           : "sbatch queued nothing. If the sweep is over the site's MaxArraySize, "
                             "split it into several files, which may share one --run-dir");
    }
    for (const size_t task : tasks_) {
      const Path run = submission_.runs[task].run_dir;
      files_.make_directories(run);
      if (!launch_is_open(files_, run)) record_queued(files_, run);
      files_.write_text(run / kJobFile,
                        submission_.is_sweep ? fmt::format("{}_{}\n", job, task) : job + "\n");
    }
    return job;
  }

  const Path& folder() const { return folder_; }

 private:
  std::vector<std::string> command() const {
    std::vector<std::string> words{"sbatch", "--parsable"};
    // Slurm expands % in this path, and offers no way to write a backslash.
    if (folder_.string().find('\\') == std::string::npos) {
      std::string output = "--output=";
      for (const char c : folder_.string()) output.append(c == '%' ? 2 : 1, c);
      words.push_back(output + (submission_.is_sweep ? "/task-%a.log" : "/job.log"));
    }
    words.insert(words.end(), submission_.sbatch_options.begin(), submission_.sbatch_options.end());
    words.push_back(folder_ / "job.sbatch");
    return words;
  }

  void write_files() {
    files_.make_directories(folder_);
    files_.write_text(folder_ / "job.sbatch", script());
    if (!submission_.is_sweep) return;
    // Each task gets all its settings now, so that no later edit of the sweep reaches it.
    for (const size_t task : tasks_) {
      files_.write_text(folder_ / fmt::format("task-{}.yaml", task),
                        yaml_text(settings_of(submission_.runs[task])));
    }
  }

  FileSystem& files_;
  const Submission& submission_;
  std::vector<size_t> tasks_;
  Path folder_;
};

}  // namespace

void submit(FileSystem& files, const Submission& submission) {
  // Checking starts MPI, which sets variables that must not travel to the job.
  const Environment environment = current_environment();
  check_options(submission);
  const std::vector<size_t> tasks = choose_runs(files, submission);
  if (tasks.empty()) return fmt::print("Nothing to submit\n");
  Dispatch dispatch(files, submission, tasks);
  if (submission.runs.front().dry_run) return fmt::print("{}", dispatch.script());
  fmt::print("Submitted batch job {}\n", dispatch.send(environment));
  fmt::print(stderr, "Queued {}. The script and the logs are in {}\n",
             counted(std::ssize(tasks), "run"), dispatch.folder().string());
}

}  // namespace stint
