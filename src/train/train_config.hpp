#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/data_config.hpp"
#include "metrics/history.hpp"
#include "objective/metrics.hpp"
#include "objective/objective.hpp"
#include "optim/schedule.hpp"
#include "optim/update_rule.hpp"

namespace stint {

struct ModelConfig {
  /// A registered name, or a file.
  std::string name = "mlp";
  /// A second export of a file, for evaluation.
  std::string eval_file;
  /// A JSON object, whose scalars may be text, as they come from YAML.
  std::string options = "{}";
  /// Names or globs of modules or parameters. If `train_only` has any, all others are frozen.
  std::vector<std::string> freeze;
  std::vector<std::string> train_only;
  double bn_momentum = 0.1;
};

inline bool is_model_file(const std::string& name) {
  return name.ends_with(".pt2") || name.ends_with(".pt");
}

/// What a resume starts afresh, because a setting has changed. These are bits of one word.
enum Reset : uint32_t {
  /// Scores from before cannot be compared with those to come.
  kScores = 1U << 0U,
  kTrainMeter = 1U << 1U,
  kOptimizerState = 1U << 2U,
  /// Only the state that the checkpoint lacks.
  kNewOptimizerState = 1U << 3U,
  /// It takes its horizon from the present limits.
  kSchedule = 1U << 4U,
  kSkippedImages = 1U << 5U,
  /// Set for every allowed change, also one that resets nothing.
  kAnyChange = 1U << 6U,
  /// A validation that is under way.
  kValidationPass = 1U << 7U,
};

/// The `--model` of a run that a Python script trains.
inline constexpr const char* kScriptModel = "python";

struct ScriptConfig {
  std::string path;
  /// Run in its place, as if it lay at `path`.
  std::string copy;
  /// The script gets these and then `more_arguments`.
  std::vector<std::string> arguments;
  std::vector<std::string> more_arguments;
};

/// Every setting of `stint train`, with its default. The option table gives each a name and a
/// check. Paths are absolute, and durations are in seconds.
struct TrainConfig {
  DataConfig data;
  int64_t num_workers = 0;
  int64_t max_bad_images = 0;
  bool drop_last = false;
  bool no_shuffle = false;

  ModelConfig model;
  std::string init_weights;
  bool new_head = false;
  std::vector<std::string> skip_weights;
  bool sync_bn = false;
  LossConfig loss;
  std::vector<std::string> metrics;

  int64_t batch_size = 64;
  int64_t grad_accum = 1;
  std::optional<int64_t> global_batch_size;

  OptimizerConfig optimizer;
  ScheduleConfig schedule;
  std::optional<double> ema;

  std::optional<int64_t> val_every;
  bool val_first = false;
  std::optional<int64_t> val_samples;
  std::optional<int64_t> val_batch_size;

  std::string device = "auto";
  /// "mixed" is resolved once the device is known.
  std::string precision = "fp32";
  bool tf32 = false;
  bool allow_nondeterministic = false;
  std::string reduce = "ordered";
  std::optional<int64_t> bucket_size;
  std::optional<int64_t> ranks;
  std::optional<int64_t> threads;
  int64_t seed = 0;

  std::optional<int64_t> epochs;
  std::optional<int64_t> max_steps;
  std::optional<double> max_run_time;
  std::optional<int64_t> patience;
  int64_t max_bad_steps = 5;
  int64_t max_failed_launches = 10;
  std::optional<int64_t> restarts;

  std::optional<double> time_limit;
  std::optional<int64_t> stop_after_steps;
  double hang_timeout = 600;

  std::string run_dir = "checkpoints";
  std::string resume;
  std::string rewind_to;
  std::vector<std::string> allow_change;
  std::optional<int64_t> save_steps;
  /// Nothing means `auto`.
  std::optional<double> save_time;
  std::optional<int64_t> save_interval;
  std::string save_weights = "all";
  int64_t keep_last = 3;
  std::string best_metric = "val_loss";
  /// "min" or "max", or "auto" for what the metric's name tells.
  std::string best_mode = "auto";

  int64_t log_interval = 100;
  std::string log_dir;
  bool no_progress = false;
  bool dry_run = false;

  ScriptConfig script;
  /// The names of the settings that are not left to their defaults, or to a script.
  std::set<std::string> given;

  bool is_script() const { return !script.path.empty() || model.name == kScriptModel; }

  /// `metrics` or the loss's default, and what `best_metric` needs.
  std::set<std::string> reported_metrics() const {
    std::set<std::string> names(metrics.begin(), metrics.end());
    if (objective_of(loss).is_models_own()) return names;
    if (data.window && objective_of(loss).targets == TargetKind::kClass) names.insert("perplexity");
    if (names.empty()) names.insert(objective_of(loss).metrics.front());
    if (best_metric != "val_loss") names.insert(best_metric.substr(best_metric.find('_') + 1));
    return names;
  }

  bool reports(Metric::Needs needs) const {
    return std::ranges::any_of(reported_metrics(), [&](const std::string& name) {
      return find_metric(name)->needs == needs;
    });
  }

  Criterion criterion() const {
    return {best_metric,
            best_mode == "auto" ? lower_is_better(best_metric).value_or(true) : best_mode == "min"};
  }

  /// Once `global_batch_size` is known.
  int64_t lanes() const { return global_batch_size.value_or(batch_size) / batch_size; }
};

inline constexpr int64_t kMostLanes = 1'000'000;

}  // namespace stint
