#include "app/jobs/submission.hpp"

#include <nlohmann/json.hpp>

#include <regex>
#include <set>

#include "app/jobs/batch_script.hpp"
#include "app/jobs/mpi_choice.hpp"
#include "app/jobs/own_program.hpp"
#include "app/jobs/run_status.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "checkpoint/directory_lock.hpp"
#include "comm/world.hpp"
#include "io/subprocess.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/slurm.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/config_file.hpp"
#include "run/launch.hpp"
#include "run/options.hpp"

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
    if (is_node_range(nodes) && !run.global_batch_size && !run.is_script()) {
      throw InputError(
          fmt::format("with --nodes {} the batch would depend on what Slurm grants first: give "
                      "--global-batch-size",
                      nodes));
    }
  }
}

void check_mpi(const std::string& mpi) {
  if (mpi == "mpirun") {
    if (run_program({matching_mpirun(), "--version"}, {.timeout = 60, .hide_errors = true})) return;
    throw InputError(
        "there is no mpirun beside Stint's MPI or on PATH: load its module, or leave "
        "--mpirun out");
  }
  if (mpi.empty()) return;
  // Some versions list them as errors.
  const auto listing = run_program({"sh", "-c", "srun --mpi=list 2>&1"}, {.timeout = 60});
  const std::vector<std::string> offered = mpi_plugins(listing ? listing->output : "");
  if (!offered.empty() && std::ranges::count(offered, mpi) == 0)
    throw InputError(fmt::format("--mpi: this site has {}, and no {}", short_list(offered), mpi));
}

/// The user's pending and running jobs, with each array task on its own.
std::set<std::string> queued_jobs() {
  const auto ids = ask_squeue({"--array", "--me", "--format", "%i"}, 60);
  if (!ids)
    throw Error(
        "squeue fails, so it is not known whether the run is queued already. Nothing was "
        "submitted: try again when Slurm answers");
  return {ids->begin(), ids->end()};
}

/// Without what Slurm and MPI have set for the job that this command runs in. sbatch would pass
/// that on, and the new job would take itself for this one.
Environment environment_for_job() {
  Environment entries = current_environment();
  if (own_job_id().empty()) return entries;
  const std::regex of_job("(SLURMD?|SRUN|PMIX?|PRTE|OMPI_COMM_WORLD|STINT_RESTARTS)_.*");
  const std::regex of_user("SLURM_(CONF|CONF_SERVER|JWT|CLUSTERS|MPI_TYPE|TIME_FORMAT)|.*_MCA_.*");
  std::erase_if(entries, [&](const std::string& entry) {
    const std::string name = entry.substr(0, entry.find('='));
    return std::regex_match(name, of_job) && !std::regex_match(name, of_user);
  });
  return entries;
}

/// A site's wrapper may print before and after it, or drop `--parsable`.
std::string job_id_in(const std::string& output) {
  const std::regex form(R"((Submitted batch job )?(\d+)(;\S+| on cluster \S+)?)");
  std::string id;
  for (const std::string& line : split(output, '\n')) {
    const std::string text(trim(line).substr(0, 200));
    if (std::smatch found; std::regex_match(text, found, form)) id = found[2];
  }
  return id;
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
    if (const Path mpirun = matching_mpirun(); mpirun.has_parent_path())
      lines += fmt::format("STINT_MPIRUN={}\n", shell_quote(mpirun.string()));
    if (!submission_.mpi.empty())
      lines += fmt::format("STINT_MPI={}\n", shell_quote(submission_.mpi));
    if (!submission_.is_sweep) {
      std::vector<std::string> words = submission_.train_flags;
      if (const ScriptConfig& own = submission_.runs.front().script; !own.path.empty()) {
        words.insert(words.end(), {"--script-copy=" + copy_of(0).string(), own.path});
        words.insert(words.end(), own.arguments.begin(), own.arguments.end());
      }
      return insert_after_header(submission_.script, lines + "set -- " + shell_words(words) + "\n");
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
    std::string job = result && result->code == 0 ? job_id_in(result->output) : "";
    // An sbatch that has timed out may still have queued it.
    if (result && job.empty()) job = find_in_queue(result->code == 0);
    if (job.empty()) {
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
  /// By its script. Empty if it is not there.
  std::string find_in_queue(bool seemed_to_succeed) const {
    const auto lines = ask_squeue({"--me", "--format", "%F %o"}, 60);
    for (const std::string& line : lines.value_or(std::vector<std::string>())) {
      if (line.ends_with(" " + (folder_ / "job.sbatch").string())) return split(line, ' ').front();
    }
    if (lines && !seemed_to_succeed) return "";
    throw Error(
        fmt::format("sbatch gave no job's id, and may have queued {}. Look in squeue "
                    "before you submit again",
                    (folder_ / "job.sbatch").string()));
  }

  /// A requeued job runs the script as it was queued.
  Path copy_of(size_t task) const {
    return folder_ / (submission_.is_sweep ? fmt::format("task-{}.py", task) : "script.py");
  }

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
    for (const size_t task : tasks_) {
      if (const Path own = submission_.runs[task].script.path; !own.empty())
        std::filesystem::copy_file(own, copy_of(task));
    }
    if (!submission_.is_sweep) return;
    // Each task gets all its settings now, so that no later edit of the sweep reaches it.
    for (const size_t task : tasks_) {
      const TrainConfig& run = submission_.runs[task];
      Json settings = run.is_script() ? given_settings_of(run) : settings_of(run);
      if (run.is_script()) settings["script-copy"] = copy_of(task).string();
      files_.write_text(folder_ / fmt::format("task-{}.yaml", task), own_config_text(settings));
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
  const Environment environment = environment_for_job();
  check_options(submission);
  check_mpi(submission.mpi);
  const std::vector<size_t> tasks = choose_runs(files, submission);
  if (tasks.empty()) return fmt::print("Nothing to submit\n");
  Dispatch dispatch(files, submission, tasks);
  if (submission.runs.front().dry_run) return fmt::print("{}", dispatch.script());
  fmt::print("Submitted batch job {}\n", dispatch.send(environment));
  fmt::print(stderr, "Queued {}. The script and the logs are in {}\n",
             counted(std::ssize(tasks), "run"), dispatch.folder().string());
}

}  // namespace stint
