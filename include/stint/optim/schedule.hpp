#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stint/base/stateful.hpp"

namespace stint {

struct ScheduleConfig {
  std::string name = "constant";
  double lr = 0.001;
  /// Whether `lr` is for one lane.
  bool scale_lr = false;
  int64_t warmup_steps = 0;
  int64_t decay_epochs = 30;
  double decay_factor = 0.1;
};

std::vector<std::string> schedule_names();

/// The learning rate, as a function of the position alone. Its state is its horizon, so a run that
/// goes on under a higher limit keeps the curve that it began with.
class Schedule final : public Stateful {
 public:
  /// `horizon` is the run's length in steps, or 0 if only time bounds it. Throws InputError if the
  /// schedule needs one.
  Schedule(ScheduleConfig config, int64_t horizon, int64_t steps_per_epoch, int64_t lanes);

  /// For the step that follows `steps` steps and `epochs` whole epochs.
  double rate(int64_t steps, int64_t epochs) const;

  /// What is odd about following this curve for a run of `steps` steps, or of no fixed length if 0.
  std::optional<std::string> warning(int64_t steps) const;

  Json save() const override;
  void restore(const Json& state) override;

 private:
  ScheduleConfig config_;
  int64_t horizon_steps_;
  int64_t horizon_epochs_;
};

}  // namespace stint
