#include "stint/optim/schedule.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <numbers>

#include "stint/base/error.hpp"
#include "stint/base/range.hpp"

namespace stint {
namespace {

/// How far `done` is towards `total`, from 0 to 1.
double share(int64_t done, int64_t total) {
  return done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
}

bool ends_at_zero(const ScheduleConfig& config) {
  return config.name != "constant" && config.name != "step";
}

}  // namespace

std::vector<std::string> schedule_names() {
  return {"constant", "cosine", "cosine-step", "linear", "step"};
}

Schedule::Schedule(ScheduleConfig config, int64_t horizon, int64_t steps_per_epoch, int64_t lanes)
    : config_(std::move(config)),
      horizon_steps_(horizon),
      horizon_epochs_(divide_up(horizon, steps_per_epoch)) {
  if (config_.scale_lr) config_.lr *= static_cast<double>(lanes);
  if (horizon == 0 && ends_at_zero(config_)) {
    throw InputError("--schedule " + config_.name +
                     " needs to know the run's length: give --epochs or --max-steps");
  }
}

double Schedule::rate(int64_t steps, int64_t epochs) const {
  const int64_t warmup = config_.warmup_steps;
  const double warmed = config_.lr * share(steps + 1, warmup);
  if (config_.name == "constant") return warmed;
  if (config_.name == "step") {
    const int64_t drops = epochs / config_.decay_epochs;
    return warmed * std::pow(config_.decay_factor, drops);
  }
  double done = share(epochs, horizon_epochs_);
  if (config_.name != "cosine")
    done = steps < warmup ? 0 : share(steps - warmup, horizon_steps_ - warmup);
  if (config_.name == "linear") return warmed * (1 - done);
  return warmed * (1 + std::cos(std::numbers::pi * done)) / 2;
}

std::optional<std::string> Schedule::warning(int64_t steps) const {
  if (!ends_at_zero(config_)) return std::nullopt;
  if (steps > horizon_steps_) {
    return "the schedule keeps its first horizon, so the learning rate is 0 after epoch " +
           std::to_string(horizon_epochs_) + ". `--allow-change schedule` stretches it instead";
  }
  if (horizon_epochs_ == 1 && config_.name == "cosine")
    return "cosine falls by epoch, so in a run of one epoch it stays flat: see cosine-step";
  return std::nullopt;
}

Json Schedule::save() const {
  return {{"horizon_steps", horizon_steps_}, {"horizon_epochs", horizon_epochs_}};
}

void Schedule::restore(const Json& state) {
  horizon_steps_ = count_from_json(state.at("horizon_steps"));
  horizon_epochs_ = count_from_json(state.at("horizon_epochs"));
}

}  // namespace stint
