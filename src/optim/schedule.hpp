#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/stateful.hpp"

namespace stint {

struct ScheduleConfig {
  std::string name = "constant";
  double lr = 0.001;
  /// Whether `lr` is for one lane.
  bool scale_lr = false;
  int64_t warmup_steps = 0;
  int64_t decay_epochs = 30;
  double decay_factor = 0.1;
  double min_lr = 0;
  std::optional<int64_t> decay_steps = std::nullopt;
};

/// Where a run ends. Both are 0 if only time bounds it.
struct Horizon {
  int64_t steps = 0;
  int64_t epochs = 0;
};

std::vector<std::string> schedule_names();

/// The learning rate, as a function of the position alone. Its state is its horizon, so a run that
/// goes on under a higher limit keeps the curve that it began with.
class Schedule final : public Stateful {
 public:
  /// Throws InputError if the schedule needs a horizon, and the run has none.
  Schedule(ScheduleConfig config, Horizon horizon, int64_t lanes);

  /// For the step that follows `steps` steps and `epochs` whole epochs.
  double rate(int64_t steps, int64_t epochs) const;

  Horizon horizon() const { return horizon_; }

  /// Throws InputError if a run that ends at `end` would go on after the rate has reached 0.
  void check_reaches(Horizon end) const;
  /// What is odd about following this curve in a run that ends at `end`.
  std::optional<std::string> warning(Horizon end) const;

  Json save() const override;
  void restore(const Json& state) override;

 private:
  ScheduleConfig config_;
  Horizon horizon_;
};

}  // namespace stint
