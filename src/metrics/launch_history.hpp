#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/json.hpp"
#include "io/file_system.hpp"

namespace stint {

/// What `metrics.jsonl` says about a run's launches.
struct LaunchHistory {
  struct Stop {
    std::string reason;
    std::string detail;
    int exit_code;
  };

  int64_t launches = 0;
  /// Those that logged their end.
  int64_t stops = 0;
  bool has_saved = false;
  /// Of the last launch. It has no stop if it runs, or if it was killed.
  int64_t ranks = 0;
  std::string job_id;
  /// The checkpoints that launches have started from, and what their `--resume` was.
  std::set<std::string> resumed_from;
  bool on_gpus = false;
  /// 0 if the data has no end.
  int64_t epoch_samples = 0;
  std::optional<Stop> stop;
  /// The last that was logged, whether or not a checkpoint has it.
  int64_t epoch = 0;
  /// The last that were logged of a language model. The perplexity is validation's, if there is
  /// one.
  std::optional<double> tokens_per_sec;
  std::optional<double> perplexity;
  /// Training time that `--resume` brought in from another run.
  double inherited_seconds = 0;

  /// For the audit, by step: the digests of `lane` records, and the last logged losses.
  std::map<int64_t, std::string> lane_digests;
  std::map<int64_t, double> losses;
  /// The first step at which an audit found a difference.
  std::optional<int64_t> differs_at;

  /// An empty history if the run has no such file.
  static LaunchHistory read(FileSystem& files, const Path& run_directory);

  bool finished() const { return stop && stop->reason == "finished"; }

  /// Notes that the allocation that began at `began` still lasted at `seen`.
  void note_alive(double began, double seen);
  double allocated_seconds() const;

 private:
  void note_results(const std::string& event, const Json& record);
  void note_tokens(const Json& record);

  /// The last sign of life of each allocation, by its start.
  std::map<double, double> allocations_;
  bool has_unsaved_change_ = false;
  bool has_validated_perplexity_ = false;
};

}  // namespace stint
