#pragma once

#include <string>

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

  /// Of the epoch that is being closed.
  EpochMetrics epoch_metrics() const;
  /// Collective.
  void epoch(const EpochMetrics& metrics, bool new_best);

 private:
  /// Samples and the time that they took.
  struct Pace {
    int64_t samples = 0;
    double seconds = 0;

    void add(const StepResult& result);
    /// Per second. It starts again.
    double take();
  };

  void draw_bar(const std::string& figures);
  void report_time();

  Communicator ranks_;
  const TrainConfig& config_;
  RunState& state_;
  ProgressBar bar_;
  Pace since_record_;
  Pace since_bar_;
  /// Where this launch began.
  Progress first_;
};

}  // namespace stint
