#include "app/jobs/run_status.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "checkpoint/directory_lock.hpp"
#include "checkpoint/recovery.hpp"
#include "metrics/launch_history.hpp"
#include "preempt/launch_counter.hpp"
#include "preempt/slurm.hpp"
#include "run/config_file.hpp"
#include "run/options.hpp"
#include "train/run_state.hpp"

namespace stint {
namespace {

constexpr const char* kQueuedReason = "queued";
constexpr const char* kStartingReason = "starting";
constexpr const char* kKilledReason = "killed or hung";

bool is_run(FileSystem& files, const Path& path) {
  return is_folder(path) &&
         (is_own_config_file(files, path / kConfigFile) || files.exists(path / kMetricsFile) ||
          files.exists(path / kJobFile) || launch_is_open(files, path) ||
          recorded_failure(files, path) || !list_checkpoints(files, path).empty());
}

/// The state of the furthest checkpoint whose small files are whole; `stint verify` reads the rest.
/// Null if the run has not saved. Throws if it has and none is readable.
Json saved_state(FileSystem& files, const Path& run) {
  std::exception_ptr failure;
  for (const Position& position : list_checkpoints(files, run)) {
    const Path directory = run / kCheckpointsFolder / position.name();
    Json state;
    failure = refusal_of([&] {
      for (const FileRecord& file : Manifest::read(files, directory).files) {
        if (file.name == kStateFile) file.verify(files, directory);
      }
      state = parse_json(files.read_text(directory / kStateFile, kMaxStateBytes));
    });
    if (!failure) return state;
  }
  if (failure) std::rethrow_exception(failure);
  return nullptr;
}

std::optional<double> progress_of(FileSystem& files, const RunStatus& status, double seconds,
                                  double into_epoch) {
  if (status.state == "finished") return 1;
  const Json config = read_own_config(files, status.run_dir);
  const auto text = [&](const char* name) { return setting_text(config.value(name, Json())); };
  std::optional<double> nearest;
  for (const auto& [done, limit] :
       {std::pair{static_cast<double>(status.epoch) + into_epoch, parse_real(text("epochs"))},
        {static_cast<double>(status.step), parse_real(text("max-steps"))},
        {seconds, parse_duration(text("max-run-time"))}}) {
    if (limit > 0) nearest = std::max(nearest.value_or(0), std::min(1.0, done / limit.value_or(1)));
  }
  return nearest;
}

void judge_state(FileSystem& files, const LaunchHistory& history, RunStatus& status) {
  if (is_queued(files, status.run_dir)) {
    status.reason = kQueuedReason;
    return;
  }
  const auto failure = recorded_failure(files, status.run_dir);
  const bool open = launch_is_open(files, status.run_dir);
  if (!open && !history.stop && ended_finished(files, status.run_dir, history)) {
    status.state = "finished";
    return;
  }
  if (history.stop && !open) {
    const LaunchHistory::Stop& stop = *history.stop;
    status.reason = stop.detail.empty() ? stop.reason : stop.detail;
    if (stop.exit_code != static_cast<int>(ExitCode::kRunAgain)) {
      status.state = history.finished() ? "finished" : "failed";
      return;
    }
  } else {
    const bool has_saved = !list_checkpoints(files, status.run_dir).empty();
    status.reason = has_saved ? fmt::format("its {} is gone", kMetricsFile) : "not started";
    if (history.launches > 0 || open) status.reason = kKilledReason;
  }
  if (failure) std::tie(status.state, status.reason) = std::pair("failed", *failure);
}

void fill_in(FileSystem& files, bool running, RunStatus& status) {
  LaunchHistory history = LaunchHistory::read(files, status.run_dir);
  const auto beat = DirectoryLock::last_beat(files, status.run_dir);
  if (beat) history.note_alive(beat->allocated_since, beat->time);
  const LiveProgress* live = running && beat && beat->live ? &*beat->live : nullptr;
  if (running) {
    status.state = "running";
    if (live == nullptr) status.reason = kStartingReason;
  } else {
    judge_state(files, history, status);
  }
  status.restarts = std::max<int64_t>(0, history.launches - 1);
  status.ranks = history.ranks;
  status.differs_at = history.differs_at;
  // Slurm's numbers grow, so the later of the two is the job that is queued or ran last.
  status.job_id = std::max(
      history.job_id, std::string(trim(files.read_note(status.run_dir / kJobFile))), natural_less);

  Progress saved;
  double into_epoch = 0;
  if (const Json state = saved_state(files, status.run_dir); !state.is_null()) {
    saved.restore(state.at("progress"));
    status.epoch = count_from_json(state.at("train_sampler").at("epoch"));
    if (history.epoch <= status.epoch && history.epoch_samples > 0)
      into_epoch = static_cast<double>(count_from_json(state["train_sampler"].at("position"))) /
                   static_cast<double>(history.epoch_samples);
    if (const Json& best = state.at("best"); !best.is_null()) {
      status.best_metric = best.at("metric");
      status.lower_is_better = best.contains("mode")
                                   ? best["mode"] == "min"
                                   : lower_is_better(status.best_metric).value_or(false);
      status.best_value = real_from_json(best.at("value"));
      const std::string name = best.at("checkpoint");
      if (files.exists(status.run_dir / kCheckpointsFolder / name)) status.best_checkpoint = name;
    }
  }
  status.step = saved.step;
  status.progress = progress_of(files, status, saved.seconds, into_epoch);
  if (live != nullptr) {
    std::tie(status.step, status.epoch) = std::pair(live->step, live->epoch);
    std::tie(saved.tokens, saved.seconds) = std::pair(live->tokens, live->seconds);
    std::tie(status.loss, status.seconds_left) = std::pair(live->loss, live->seconds_left);
    status.progress = live->done;
  }
  if (saved.tokens > 0) status.tokens = saved.tokens;
  status.tokens_per_sec = history.tokens_per_sec;
  status.perplexity = history.perplexity;
  status.kept_seconds = saved.seconds;
  status.allocated_seconds = history.allocated_seconds();
  if (const double allocated = status.allocated_seconds; allocated > 0) {
    status.goodput = std::clamp((saved.seconds - history.inherited_seconds) / allocated, 0.0, 1.0);
  }
}

RunStatus status_of_run(FileSystem& files, const Path& run, bool running) {
  RunStatus status;
  status.run_dir = run;
  try {
    fill_in(files, running, status);
  } catch (const std::exception& error) {
    // One run that cannot be read must not hide the rest of a sweep.
    if (!running) status.state = exit_code_of(error) == ExitCode::kRunAgain ? "stopped" : "failed";
    status.reason = error.what();
  }
  return status;
}

/// The directories do not show what has become of a job. Without squeue, they stand as they are.
void ask_slurm(std::vector<RunStatus>& statuses) {
  const auto waits = [](const RunStatus& own) {
    return own.state == "stopped" && !own.job_id.empty();
  };
  std::set<std::string> owners;
  for (const RunStatus& status : statuses) {
    struct stat folder{};
    if (waits(status) && ::stat(status.run_dir.c_str(), &folder) == 0)
      owners.insert({std::to_string(folder.st_uid), std::to_string(::getuid())});
  }
  if (owners.empty()) return;
  const auto lines = ask_squeue(
      {"--array", "--user", fmt::format("{}", fmt::join(owners, ",")), "--format", "%i %T"}, 5);
  if (!lines) return;
  std::map<std::string, std::string> states;
  for (const std::string& line : *lines) states[split(line, ' ').front()] = split(line, ' ').back();
  for (RunStatus& status : statuses) {
    if (!waits(status)) continue;
    const std::string& state = states[status.job_id];
    if (state == "PENDING" || state.starts_with("REQUEUE")) {
      status.reason = kQueuedReason;
    } else if (status.reason == kQueuedReason && (state == "RUNNING" || state == "CONFIGURING")) {
      status.reason = kStartingReason;
    } else if (status.reason == kQueuedReason && state.empty()) {
      status.reason = "its job was cancelled or failed before it started";
    }
  }
}

void rank_by_best(std::vector<RunStatus>& statuses) {
  std::ranges::stable_sort(statuses, [](const RunStatus& a, const RunStatus& b) {
    if (!a.best_value || !b.best_value) return a.best_value.has_value() && !b.best_value;
    if (a.best_metric != b.best_metric) return a.best_metric < b.best_metric;
    if (a.lower_is_better != b.lower_is_better) return a.lower_is_better;
    return Criterion{a.best_metric, a.lower_is_better}.improves(*a.best_value, b.best_value);
  });
  std::map<std::string, int64_t> ranked;
  for (RunStatus& status : statuses) {
    if (status.best_value) status.rank = ++ranked[status.best_metric];
  }
}

}  // namespace

Json RunStatus::to_json() const {
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  const auto number = [](const auto& value) { return value ? Json(*value) : Json(); };
  return {{"run_dir", run_dir.string()},
          {"state", state},
          {"reason", text(reason)},
          {"step", step},
          {"epoch", epoch},
          {"loss", number(loss)},
          {"seconds_left", number(seconds_left)},
          {"tokens", number(tokens)},
          {"tokens_per_sec", number(tokens_per_sec)},
          {"perplexity", number(perplexity)},
          {"progress", number(progress)},
          {"rank", number(rank)},
          {"best_metric", text(best_metric)},
          {"best_value", number(best_value)},
          {"best_checkpoint", text(best_checkpoint)},
          {"restarts", restarts},
          {"ranks", ranks},
          {"job_id", text(job_id)},
          {"goodput", number(goodput)},
          {"differs_at", number(differs_at)}};
}

bool ended_finished(FileSystem& files, const Path& run, const LaunchHistory& history) {
  if (history.stop) return history.finished();
  // A full disk may have kept the last record out, or the file may have been deleted.
  Json state;
  refusal_of([&] { state = saved_state(files, run); });
  return !state.is_null() && state.value("/progress/finished"_json_pointer, false);
}

std::vector<Path> find_runs(FileSystem& files, const Path& path) {
  if (!is_folder(path)) throw InputError("no such directory: " + path.string());
  if (is_run(files, path)) return {path};
  std::vector<std::string> names = files.list(path);
  std::ranges::sort(names, natural_less);
  std::vector<Path> runs;
  for (const std::string& name : names) {
    if (is_run(files, path / name)) runs.push_back(path / name);
  }
  if (runs.empty()) throw InputError(path.string() + " is not a run directory, and holds none");
  return runs;
}

std::vector<RunStatus> read_statuses(FileSystem& files, const std::vector<Path>& runs) {
  std::vector<std::vector<std::string>> owners;
  owners.reserve(runs.size());
  for (const Path& run : runs) owners.push_back(DirectoryLock::owners(files, run));
  const std::vector<bool> running = DirectoryLock::have_live_owners(files, runs);
  std::vector<RunStatus> statuses;
  for (size_t i = 0; i < runs.size(); ++i) {
    statuses.push_back(status_of_run(files, runs[i], running[i]));
    if (statuses.back().reason != kKilledReason) continue;
    // The launch that seems to have died may have begun, or ended, since the first look.
    if (const auto now = DirectoryLock::owners(files, runs[i]); now != owners[i])
      statuses.back() = status_of_run(files, runs[i], !now.empty());
  }
  ask_slurm(statuses);
  rank_by_best(statuses);
  return statuses;
}

std::string best_run_in(const std::string& path) {
  FileSystem& files = posix_file_system();
  std::vector<Path> runs;
  if (is_checkpoint_directory(files, files.follow_link(path)) ||
      failure_of([&] { runs = find_runs(files, path); }) || runs.front() == path)
    return path;
  const std::vector<RunStatus> ranked = read_statuses(files, runs);
  const auto firsts = std::ranges::count(ranked, 1, &RunStatus::rank);
  if (firsts != 1) {
    throw InputError(fmt::format(
        "{} holds {} that {}: give one of them, such as {}", path, counted(std::ssize(runs), "run"),
        firsts == 0 ? "have not validated" : "go by different metrics", runs.front().string()));
  }
  log::info("the best of {} by {} is {}", counted(std::ssize(runs), "run"),
            ranked.front().best_metric, ranked.front().run_dir.string());
  return ranked.front().run_dir;
}

}  // namespace stint
