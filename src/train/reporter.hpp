#pragma once

#include <string>

#include "checkpoint/live_progress.hpp"
#include "metrics/progress_bar.hpp"
#include "train/stepper.hpp"

namespace stint {

/// The means of a pass over the data, named after `side`, which is "train" or "val".
EpochMetrics metrics_of_pass(const std::string& side, const Tally& total, const TrainConfig& config,
                             const Backend& backend);

/// Turns steps and epochs into a progress bar, log lines and records of `metrics.jsonl`.
class Reporter {
 public:
  Reporter(Communicator ranks, const TrainConfig& config, RunState& state);

  void step(const StepResult& result);
  void validation_round();
  LiveProgress live() const;

  /// Of the validation that has just ended. Collective.
  EpochMetrics validation_metrics() const;

  /// Collective. For one that is not an epoch's. Unless it `is_scheduled`, only a limit called for
  /// it.
  void validation(const EpochMetrics& metrics, bool new_best, bool is_scheduled);

  /// Collective. `metrics` are those of its validation, if it has one. Returns all of them.
  EpochMetrics epoch(EpochMetrics metrics, bool new_best);

 private:
  /// Samples, tokens and the time that they took.
  struct Pace {
    int64_t samples = 0;
    int64_t tokens = 0;
    double seconds = 0;

    void add(const StepResult& result);
    double samples_per_second() const { return static_cast<double>(samples) / seconds; }
    double tokens_per_second() const { return static_cast<double>(tokens) / seconds; }
    /// In tokens, if there are any.
    std::string text() const;
  };

  EpochMetrics metrics_of(Hooks::Pass pass) const;
  /// "epoch 3", "76.8k tokens", or nothing for a stream.
  std::string place_text() const;
  void draw_bar(const std::string& figures);
  void report_time();

  Communicator ranks_;
  const TrainConfig& config_;
  RunState& state_;
  ProgressBar bar_;
  std::optional<double> last_loss_;
  Pace since_record_;
  Pace since_bar_;
  /// Where this launch began.
  Progress first_;
};

}  // namespace stint
