#include "stint/train/reporter.hpp"

#include <nlohmann/json.hpp>

#include "stint/base/log.hpp"

namespace stint {
namespace {

double per_second(int64_t samples, double seconds) {
  return static_cast<double>(samples) / seconds;
}

}  // namespace

void Reporter::step(const StepResult& result) {
  const int64_t step = state_.progress.step;
  if (result.overflowed) {
    log::info("step {} overflowed and was skipped: the loss scale is now {}", step,
              state_.loss_scale.value());
  } else if (!result.finite) {
    log::warn("step {} was skipped: its loss or gradient is NaN or infinite", step);
  }
  samples_ += result.tally.samples;
  seconds_ += result.control.seconds;
  if (step % log_interval_ != 0) return;
  const double speed = per_second(std::exchange(samples_, 0), std::exchange(seconds_, 0));
  Json record{{"event", "step"},
              {"step", step},
              {"loss", result.tally.mean_loss()},
              {"lr", result.lr},
              {"samples_per_sec", speed}};
  if (result.gradient_norm) record["grad_norm"] = *result.gradient_norm;
  if (state_.loss_scale.is_dynamic()) record["loss_scale"] = result.loss_scale;
  if (!result.finite) record["skipped"] = true;
  state_.metrics.add_progress(std::move(record));
  log::info("step {}  epoch {}  loss {:.4f}  lr {:.3g}  {:.0f} samples/s", step,
            state_.train_sampler.epoch() + 1, result.tally.mean_loss(), result.lr, speed);
}

EpochMetrics Reporter::epoch_metrics() const {
  EpochMetrics metrics{{"seconds", state_.train_meter.seconds() + state_.val_meter.seconds()}};
  const auto add = [&](const std::string& side, const Tally& total) {
    metrics[side + "_loss"] = total.mean_loss();
    const std::vector<std::string> own = state_.engine.own_metrics(side == "train");
    for (size_t i = 0; i < own.size(); ++i)
      metrics[fmt::format("{}_{}", side, own[i])] =
          total.own[i] / static_cast<double>(total.samples);
    for (const std::string& name : metric_names_) {
      const auto metric =
          static_cast<Metric>(std::ranges::find(kMetricNames, name) - kMetricNames.begin());
      metrics[fmt::format("{}_{}", side, name)] = total.mean(metric);
    }
  };
  add("train", state_.train_meter.total());
  if (state_.val_meter.total().samples > 0) add("val", state_.val_meter.total());
  return metrics;
}

void Reporter::epoch(const EpochMetrics& metrics, bool new_best) {
  const Sampler& sampler = state_.train_sampler;
  const int64_t step = state_.progress.step;
  const double speed = per_second(sampler.position(), state_.train_meter.seconds());
  Json record{{"event", "epoch"}, {"step", step}, {"epoch", sampler.epoch() + 1}};
  std::string figures;
  for (const auto& [name, value] : metrics) {
    record[name] = value;
    if (name != "seconds") figures += fmt::format("  {} {:.4f}", name, value);
  }
  record["train_examples"] = state_.train_meter.total().samples;
  record["val_examples"] = state_.val_meter.total().samples;
  record["lr"] = state_.schedule.rate(step - 1, sampler.epoch());
  record["samples_per_sec"] = speed;
  if (sampler.exhausted()) {
    state_.metrics.add_progress(std::move(record));
  } else {
    record["partial"] = true;
    state_.metrics.add_provisional(std::move(record));
  }
  log::info("epoch {}{}{}  {:.2f} s  {:.0f} samples/s{}", sampler.epoch() + 1,
            sampler.exhausted() ? "" : " (partial)", figures, metrics.at("seconds"), speed,
            new_best ? "  (best)" : "");
}

}  // namespace stint
