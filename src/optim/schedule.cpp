#include "optim/schedule.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <numbers>

#include "base/range.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// How far `done` is towards `total`, from 0 to 1.
double share(int64_t done, int64_t total) {
  return done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
}

bool needs_horizon(const ScheduleConfig& config) {
  return config.name != "constant" && config.name != "step";
}

}  // namespace

std::vector<std::string> schedule_names() {
  return {"constant", "cosine", "cosine-step", "linear", "step", "wsd"};
}

Schedule::Schedule(ScheduleConfig config, Horizon horizon, int64_t lanes)
    : config_(std::move(config)), horizon_(horizon) {
  if (config_.min_lr > config_.lr) throw InputError("--min-lr is above --lr");
  if (config_.scale_lr) config_.lr *= static_cast<double>(lanes);
  if (config_.scale_lr) config_.min_lr *= static_cast<double>(lanes);
  if (config_.name == "wsd" && horizon.steps > 0 && config_.decay_steps > horizon.steps)
    throw InputError(
        fmt::format("--decay-steps is over the run's {}", counted(horizon.steps, "step")));
  if (horizon.steps == 0 && needs_horizon(config_)) {
    throw InputError("--schedule " + config_.name +
                     " needs to know the run's length: give --epochs or --max-steps");
  }
}

double Schedule::rate(int64_t steps, int64_t epochs) const {
  const int64_t warmup = config_.warmup_steps;
  const double warm = share(steps + 1, warmup);
  const double warmed = config_.lr * warm;
  const double floor = config_.min_lr * warm;
  if (config_.name == "constant") return warmed;
  if (config_.name == "step") {
    const int64_t drops = epochs / config_.decay_epochs;
    return std::max(floor, warmed * std::pow(config_.decay_factor, drops));
  }
  const int64_t start =
      config_.name == "wsd"
          ? horizon_.steps - config_.decay_steps.value_or(divide_up(horizon_.steps, 5))
          : warmup;
  double done = share(epochs, horizon_.epochs);
  if (config_.name != "cosine")
    done = steps < start ? 0 : share(steps - start, horizon_.steps - start);
  if (!config_.name.starts_with("cosine")) return floor + ((warmed - floor) * (1 - done));
  return floor + ((warmed - floor) * (1 + std::cos(std::numbers::pi * done)) / 2);
}

void Schedule::check_reaches(Horizon end) const {
  const bool by_epoch = config_.name == "cosine";
  const bool goes_past = by_epoch ? end.epochs > horizon_.epochs : end.steps > horizon_.steps;
  if (!needs_horizon(config_) || config_.min_lr > 0 || (end.steps > 0 && !goes_past)) return;
  throw InputError(fmt::format(
      "--schedule {} brings the learning rate to 0 after {} {}, so the run would learn nothing "
      "past that. To stretch the schedule to the new end, give {}--allow-change schedule",
      config_.name, by_epoch ? "epoch" : "step", by_epoch ? horizon_.epochs : horizon_.steps,
      end.steps > 0 ? "" : "--epochs or --max-steps, and "));
}

std::optional<std::string> Schedule::warning(Horizon end) const {
  if (end.steps > 0 && config_.warmup_steps > end.steps)
    return "the run ends before its --warmup-steps do";
  if (config_.name == "cosine" && horizon_.epochs == 1)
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
