#pragma once

#include <string>

#include "stint/train/stepper.hpp"

namespace stint {

/// Turns steps and epochs into log lines and records of `metrics.jsonl`.
class Reporter {
 public:
  Reporter(const TrainConfig& config, RunState& state)
      : log_interval_(config.log_interval),
        metric_names_(config.reported_metrics()),
        state_(state) {}

  void step(const StepResult& result);

  /// Of the epoch that is being closed.
  EpochMetrics epoch_metrics() const;
  void epoch(const EpochMetrics& metrics, bool new_best);

 private:
  int64_t log_interval_;
  std::set<std::string> metric_names_;
  RunState& state_;
  /// Since the last step record.
  int64_t samples_ = 0;
  double seconds_ = 0;
};

}  // namespace stint
