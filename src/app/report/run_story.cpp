#include "app/report/run_story.hpp"

#include "base/time_spent.hpp"
#include "checkpoint/directory_lock.hpp"
#include "metrics/metrics_log.hpp"
#include "run/config_file.hpp"

namespace stint {
namespace {

class StoryReader {
 public:
  explicit StoryReader(RunStory& story) : story_(story), launches_(story.launches) {}

  void take(const Json& record) {
    const auto event = field_of<std::string>(record, "event");
    if (event == "start") start(record);
    if (event == "early") early_[field_of<int64_t>(record, "step")] = record;
    if (event == "step") add_early_points();
    if (event == "step" || event == "epoch" || event == "validation")
      add_points(record, event == "step");
    if (launches_.empty()) return;
    note_alive(field_of<double>(record, "time"));
    if (event == "stop") launches_.back().ending = field_of<std::string>(record, "reason");
    if (event != "timing") return;
    for (const std::string_view activity : kActivityNames) {
      const std::string name(activity);
      story_.time_spent[name] += field_of<double>(record, (name + "_seconds").c_str());
    }
  }

  void finish(std::optional<DirectoryLock::Beat> beat) {
    add_early_points();
    if (launches_.empty()) return;
    if (beat && beat->allocated_since == allocated_since_ && launches_.back().ending == "killed")
      note_alive(beat->time);
    hand_over(story_.status.step, story_.status.kept_seconds);
    if (story_.status.state == "running") launches_.back().ending = "running";
    // A short run may have logged no step.
    for (const char* name : {"lr", "samples_per_sec", "tokens_per_sec"})
      story_.curves.try_emplace(name, by_epoch_[name]);
  }

 private:
  void note_alive(double time) { launches_.back().ended = std::max(launches_.back().ended, time); }

  void hand_over(int64_t step, double seconds) {
    launches_.back().last_step = step;
    launches_.back().kept = std::max(0.0, seconds - std::exchange(seconds_, seconds));
    // A resume from an older checkpoint takes back what earlier launches had kept.
    for (LaunchStory& launch : launches_)
      launch.last_step = std::min(launch.last_step, std::max(step, launch.first_step));
  }

  void start(const Json& record) {
    const auto step = field_of<int64_t>(record, "step");
    const auto seconds = field_of<double>(record, "training_seconds");
    if (!launches_.empty()) {
      const Json predecessor = record.value("predecessor", Json());
      if (field_of<double>(predecessor, "allocated_since") == allocated_since_)
        note_alive(field_of<double>(predecessor, "time"));
      hand_over(step, seconds);
    }
    seconds_ = seconds;
    allocated_since_ = field_of<double>(record, "allocated_since");
    const auto ready = field_of<double>(record, "time");
    launches_.push_back({.began = ready - field_of<double>(record, "startup_seconds"),
                         .ready = ready,
                         .ended = ready,
                         .ranks = field_of<int64_t>(record, "ranks"),
                         .first_step = step});
  }

  /// A step that a kill has made the run repeat has several, of which the last counts.
  void add_early_points() {
    if (std::exchange(has_early_points_, true)) return;
    for (const auto& [step, record] : early_) add_points(record, /*of_step=*/true);
  }

  void add_points(const Json& record, bool of_step) {
    const auto step = field_of<double>(record, "step");
    for (const auto& item : record.items()) {
      const std::string& name = item.key();
      if (!item.value().is_number()) continue;
      const bool is_metric = name.starts_with("train_") || name.starts_with("val_");
      if (name == "loss" || name == "lr" || name == "perplexity" ||
          (!is_metric && name.ends_with("_per_sec"))) {
        (of_step ? story_.curves : by_epoch_)[name].add({step, item.value()});
      } else if (!of_step && is_metric && !name.ends_with("_examples")) {
        story_.curves[name].add({step, item.value()});
      }
    }
  }

  RunStory& story_;
  std::vector<LaunchStory>& launches_;
  std::map<std::string, Curve> by_epoch_;
  std::map<int64_t, Json> early_;
  bool has_early_points_ = false;
  double seconds_ = 0;
  double allocated_since_ = 0;
};

/// Names each run by its path, less the folders that all runs share.
void name_runs(std::vector<RunStory>& stories) {
  const auto path_of = [](const RunStory& story) { return real_path(story.status.run_dir); };
  Path common = path_of(stories.front()).parent_path();
  for (const RunStory& story : stories) {
    while (common.has_relative_path() && *path_of(story).lexically_relative(common).begin() == "..")
      common = common.parent_path();
  }
  for (RunStory& story : stories) story.name = path_of(story).lexically_relative(common);
}

}  // namespace

double LaunchStory::lost() const {
  const bool saved_nothing = ending == "killed" || ending == "diverged" || ending == "error";
  return saved_nothing ? std::max(0.0, ended - ready - kept) : 0;
}

std::vector<RunStory> read_stories(FileSystem& files, const std::vector<Path>& runs) {
  std::vector<RunStory> stories;
  for (const RunStatus& status : read_statuses(files, runs)) {
    RunStory& story = stories.emplace_back();
    story.status = status;
    // The status already tells of a run that cannot be read.
    failure_of([&] { story.settings = read_own_config(files, status.run_dir); });
    failure_of([&] {
      StoryReader reader(story);
      for_each_record(*files.open(status.run_dir / kMetricsFile),
                      [&](const Json& record, std::string_view) { reader.take(record); });
      reader.finish(DirectoryLock::last_beat(files, status.run_dir));
    });
  }
  name_runs(stories);
  return stories;
}

}  // namespace stint
