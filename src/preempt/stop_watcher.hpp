#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/file_system.hpp"

namespace stint {

inline constexpr const char* kStopFile = "STOP";

/// Reasons to end a launch early, as bits, so that the ranks can merge theirs.
class StopReasons {
 public:
  static constexpr uint64_t kStopFileFound = 1U << 0U;
  static constexpr uint64_t kTimeLimit = 1U << 1U;
  static constexpr uint64_t kStepLimit = 1U << 2U;

  /// The bit of the stop signal that this process has received, or 0.
  static uint64_t of_signal();
  /// One word for `metrics.jsonl`, such as "SIGTERM" or "time-limit". Some bit must be set.
  static std::string name(uint64_t bits);
};

/// For start-up, when there is nothing to save: throws, with the exit code 75, if a stop signal has
/// come. It also counts as progress.
void stop_if_signalled();

/// Collects this rank's reasons to stop. It decides nothing: the ranks merge their reasons first.
class StopWatcher {
 public:
  /// Times are in seconds since the process started. An empty `stop_file` is not looked for.
  StopWatcher(FileSystem& files, Path stop_file, std::optional<double> deadline);

  /// Marks the start of the first step.
  void start(double now) { last_poll_ = now; }
  /// Call it once per step or round. It stops ahead of the deadline by enough for one more step,
  /// the save in flight and a last save, of `save_seconds` each.
  uint64_t poll(double now, double save_seconds);

 private:
  FileSystem& files_;
  Path stop_file_;
  std::optional<double> deadline_;
  double last_poll_ = 0;
  double longest_step_ = 0;
  double next_look_ = 0;
};

}  // namespace stint
