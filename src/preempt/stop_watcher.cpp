#include "preempt/stop_watcher.hpp"

#include <algorithm>

#include "base/phase.hpp"
#include "preempt/signals.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr unsigned kFirstSignalBit = 8;
/// Checking for a file on a network file system costs more than a fast step.
constexpr double kSecondsBetweenLooks = 0.25;
constexpr double kSecondsToExit = 0.25;
constexpr double kSafetyFactor = 1.5;

}  // namespace

uint64_t StopReasons::of_signal() {
  for (size_t i = 0; i < kStopSignals.size(); ++i) {
    if (kStopSignals[i].number == received_signal()) return uint64_t{1} << (kFirstSignalBit + i);
  }
  return 0;
}

std::string StopReasons::name(uint64_t bits) {
  if ((bits & kStopFileFound) != 0) return "stop-file";
  for (size_t i = 0; i < kStopSignals.size(); ++i) {
    if (((bits >> (kFirstSignalBit + i)) & 1U) != 0) return std::string(kStopSignals[i].name);
  }
  return (bits & kTimeLimit) != 0 ? "time-limit" : "stop-after-steps";
}

void stop_if_signalled() {
  note_progress();
  if (const uint64_t signal = StopReasons::of_signal()) {
    throw Error(
        "stopped by " + StopReasons::name(signal) + " during start-up. Run the same command again",
        ExitCode::kRunAgain);
  }
}

StopWatcher::StopWatcher(FileSystem& files, Path stop_file, std::optional<double> deadline)
    : files_(files), stop_file_(std::move(stop_file)), deadline_(deadline) {}

uint64_t StopWatcher::poll(double now, double save_seconds) {
  uint64_t reasons = StopReasons::of_signal();
  longest_step_ = std::max(longest_step_, now - last_poll_);
  last_poll_ = now;
  // The second step's time is for the lane that the next launch audits.
  const double reserve = (kSafetyFactor * 2 * (longest_step_ + save_seconds)) + kSecondsToExit;
  if (deadline_ && now + reserve >= *deadline_) reasons |= StopReasons::kTimeLimit;
  if (!stop_file_.empty() && now >= next_look_) {
    next_look_ = now + kSecondsBetweenLooks;
    // A failing disk shows in the next save, on all ranks.
    failure_of([&] { reasons |= files_.exists(stop_file_) ? StopReasons::kStopFileFound : 0; });
  }
  return reasons;
}

}  // namespace stint
