#include "optim/schedule.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <numbers>

#include "stint/base/error.hpp"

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

Schedule::Schedule(ScheduleConfig config, Horizon horizon, int64_t lanes)
    : config_(std::move(config)), horizon_(horizon) {
  if (config_.scale_lr) config_.lr *= static_cast<double>(lanes);
  if (horizon.steps == 0 && ends_at_zero(config_)) {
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
  double done = share(epochs, horizon_.epochs);
  if (config_.name != "cosine")
    done = steps < warmup ? 0 : share(steps - warmup, horizon_.steps - warmup);
  if (config_.name == "linear") return warmed * (1 - done);
  return warmed * (1 + std::cos(std::numbers::pi * done)) / 2;
}

std::optional<std::string> Schedule::warning(Horizon end) const {
  if (end.steps > 0 && config_.warmup_steps > end.steps)
    return "the run ends before its --warmup-steps do";
  if (!ends_at_zero(config_)) return std::nullopt;
  const bool by_epoch = config_.name == "cosine";
  if (by_epoch ? end.epochs > horizon_.epochs : end.steps > horizon_.steps) {
    return fmt::format(
        "the schedule keeps its first horizon, so the learning rate is 0 after {} {}. "
        "`--allow-change schedule` stretches it instead",
        by_epoch ? "epoch" : "step", by_epoch ? horizon_.epochs : horizon_.steps);
  }
  if (by_epoch && horizon_.epochs == 1)
    return "cosine falls by epoch, so in a run of one epoch it stays flat: see cosine-step";
  return std::nullopt;
}

Json Schedule::save() const {
  return {{"horizon_steps", horizon_.steps}, {"horizon_epochs", horizon_.epochs}};
}

void Schedule::restore(const Json& state) {
  horizon_.steps = count_from_json(state.at("horizon_steps"));
  horizon_.epochs = count_from_json(state.at("horizon_epochs"));
}

}  // namespace stint
