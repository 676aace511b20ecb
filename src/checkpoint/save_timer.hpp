#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

namespace stint {

/// Decides when time alone calls for a save. The caller supplies the time, in seconds from the
/// start of training in this launch.
class SaveTimer {
 public:
  static constexpr double kOverhead = 0.01;
  static constexpr double kShortestInterval = 2;
  static constexpr double kLongestInterval = 1800;
  /// Failed saves are tried again after 1, 2, 4 and 8 seconds.
  static constexpr int kMostFailures = 5;

  /// The run's earlier launches that ended without a last save, and the time that all had.
  struct Kills {
    int64_t count;
    double seconds;
  };

  /// With no `fixed_interval`, the interval keeps the cost of saving near kOverhead, unless kills
  /// lose more than that.
  explicit SaveTimer(std::optional<double> fixed_interval, Kills kills = {})
      : fixed_interval_(fixed_interval), kills_(kills) {}

  /// What one save costs, smoothed. Nothing until one was measured.
  std::optional<double> cost() const { return cost_; }
  double interval() const {
    const double cost = cost_.value_or(0);
    double best = cost / kOverhead;
    if (kills_.count > 0) {
      // Young's formula, at which saves take as much time as kills lose.
      const double life = (kills_.seconds + last_start_) / static_cast<double>(kills_.count);
      best = std::min(best, std::sqrt(2 * cost * life));
    }
    return fixed_interval_.value_or(std::clamp(best, kShortestInterval, kLongestInterval));
  }
  bool due(double now) const {
    return now >= (failures_ > 0 ? retry_at_ : last_start_ + interval());
  }
  bool gave_up() const { return failures_ >= kMostFailures; }

  void started(double now) { last_start_ = now; }
  void succeeded(double cost) {
    cost_ = (cost_.value_or(cost) + cost) / 2;
    failures_ = 0;
  }
  /// Saves that `--save-steps` or an epoch's end brings before the next retry do not count, so a
  /// fast run gets as long to recover as a slow one.
  void failed(double now) {
    if (failures_ == 0 || last_start_ >= retry_at_) retry_at_ = now + (1 << failures_++);
  }

 private:
  std::optional<double> fixed_interval_;
  Kills kills_;
  std::optional<double> cost_;
  double last_start_ = 0;
  double retry_at_ = 0;
  int failures_ = 0;
};

}  // namespace stint
