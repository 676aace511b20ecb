#include "app/jobs/run_status.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "checkpoint/directory_lock.hpp"
#include "metrics/launch_history.hpp"
#include "preempt/launch_counter.hpp"
#include "run/config_file.hpp"
#include "run/options.hpp"
#include "train/run_state.hpp"

namespace stint {
namespace {

bool is_run(FileSystem& files, const Path& path) {
  return std::filesystem::is_directory(path) &&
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
    failure = failure_of([&] {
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

std::optional<double> progress_of(FileSystem& files, const RunStatus& status, double seconds) {
  if (status.state == "finished") return 1;
  const Json config = read_own_config(files, status.run_dir);
  const auto text = [&](const char* name) { return setting_text(config.value(name, Json())); };
  std::optional<double> nearest;
  for (const auto& [done, limit] :
       {std::pair{static_cast<double>(status.epoch), parse_real(text("epochs"))},
        {static_cast<double>(status.step), parse_real(text("max-steps"))},
        {seconds, parse_duration(text("max-run-time"))}}) {
    if (limit > 0) nearest = std::max(nearest.value_or(0), std::min(1.0, done / limit.value_or(1)));
  }
  return nearest;
}

void judge_state(FileSystem& files, const LaunchHistory& history, RunStatus& status) {
  if (is_queued(files, status.run_dir)) {
    status.reason = "submitted";
    return;
  }
  const auto failure = recorded_failure(files, status.run_dir);
  const bool open = launch_is_open(files, status.run_dir);
  if (history.stop && !open) {
    const LaunchHistory::Stop& stop = *history.stop;
    status.reason = stop.detail.empty() ? stop.reason : stop.detail;
    if (stop.exit_code != static_cast<int>(ExitCode::kRunAgain)) {
      status.state = history.finished() ? "finished" : "failed";
      return;
    }
  } else {
    status.reason = history.launches > 0 || open ? "killed or hung" : "not started";
  }
  if (failure) std::tie(status.state, status.reason) = std::pair("failed", *failure);
}

void fill_in(FileSystem& files, bool running, RunStatus& status) {
  LaunchHistory history = LaunchHistory::read(files, status.run_dir);
  if (const auto beat = DirectoryLock::last_beat(files, status.run_dir)) {
    history.note_alive(beat->allocated_since, beat->time);
  }
  if (running) {
    status.state = "running";
  } else {
    judge_state(files, history, status);
  }
  status.restarts = std::max<int64_t>(0, history.launches - 1);
  status.ranks = history.ranks;
  // Slurm's numbers grow, so the later of the two is the job that is queued or ran last.
  status.job_id = std::max(
      history.job_id, std::string(trim(files.read_note(status.run_dir / kJobFile))), natural_less);

  Progress saved;
  if (const Json state = saved_state(files, status.run_dir); !state.is_null()) {
    saved.restore(state.at("progress"));
    status.epoch = count_from_json(state.at("train_sampler").at("epoch"));
    if (const Json& best = state.at("best"); !best.is_null()) {
      status.best_metric = best.at("metric");
      status.best_value = real_from_json(best.at("value"));
      status.best_checkpoint = best.at("checkpoint");
    }
  }
  status.step = running ? std::max(history.step, saved.step) : saved.step;
  if (running) status.epoch = std::max(status.epoch, history.epoch);
  status.progress = progress_of(files, status, saved.seconds);
  status.kept_seconds = saved.seconds;
  status.allocated_seconds = history.allocated_seconds();
  if (const double allocated = status.allocated_seconds; allocated > 0) {
    status.goodput = std::clamp((saved.seconds - history.inherited_seconds) / allocated, 0.0, 1.0);
  }
}

void rank_by_best(std::vector<RunStatus>& statuses) {
  std::ranges::stable_sort(statuses, [](const RunStatus& a, const RunStatus& b) {
    if (!a.best_value || !b.best_value) return a.best_value.has_value() && !b.best_value;
    if (a.best_metric != b.best_metric) return a.best_metric < b.best_metric;
    return improves(a.best_metric, *a.best_value, b.best_value);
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
          {"progress", number(progress)},
          {"rank", number(rank)},
          {"best_metric", text(best_metric)},
          {"best_value", number(best_value)},
          {"best_checkpoint", text(best_checkpoint)},
          {"restarts", restarts},
          {"ranks", ranks},
          {"job_id", text(job_id)},
          {"goodput", number(goodput)}};
}

std::vector<Path> find_runs(FileSystem& files, const Path& path) {
  if (!std::filesystem::is_directory(path)) throw InputError("no such directory: " + path.string());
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
  const std::vector<bool> running = DirectoryLock::have_live_owners(files, runs);
  std::vector<RunStatus> statuses(runs.size());
  for (size_t i = 0; i < runs.size(); ++i) {
    RunStatus& status = statuses[i];
    status.run_dir = runs[i];
    try {
      fill_in(files, running[i], status);
    } catch (const std::exception& error) {
      // One run that cannot be read must not hide the rest of a sweep.
      if (!running[i]) status.state = "failed";
      status.reason = error.what();
    }
  }
  rank_by_best(statuses);
  return statuses;
}

}  // namespace stint
