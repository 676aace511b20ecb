#include "train/reporter.hpp"

#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "comm/world.hpp"
#include "io/process_table.hpp"
#include "metrics/time_report.hpp"

namespace stint {

EpochMetrics metrics_of_pass(const std::string& side, const Tally& total, const TrainConfig& config,
                             const Backend& backend) {
  EpochMetrics metrics{{side + "_loss", total.mean_loss()}};
  const std::vector<std::string> own = backend.own_metrics(side == "train");
  for (size_t i = 0; i < own.size(); ++i)
    metrics[fmt::format("{}_{}", side, own[i])] = total.own[i] / static_cast<double>(total.samples);
  for (const std::string& name : config.reported_metrics())
    metrics[fmt::format("{}_{}", side, name)] = total.mean(name);
  return metrics;
}

void Reporter::Pace::add(const StepResult& result) {
  samples += result.tally.samples;
  seconds += result.control.seconds;
}

double Reporter::Pace::take() {
  return static_cast<double>(std::exchange(samples, 0)) / std::exchange(seconds, 0);
}

Reporter::Reporter(Communicator ranks, const TrainConfig& config, RunState& state)
    : ranks_(std::move(ranks)),
      config_(config),
      state_(state),
      bar_(!config.no_progress),
      first_(state.progress) {
  take_time_spent();
  if (bar_.is_shown()) draw_bar("starting");
}

void Reporter::step(const StepResult& result) {
  const int64_t step = state_.progress.step;
  if (result.overflowed) {
    log::info("step {} overflowed and was skipped: the loss scale is now {}", step,
              state_.loss_scale.value());
  } else if (!result.finite) {
    log::warn("step {} was skipped: its loss or gradient is NaN or infinite", step);
  }
  since_record_.add(result);
  since_bar_.add(result);
  if (bar_.is_due()) {
    draw_bar(fmt::format("step {}  loss {:.4f}  {:.0f} samples/s", step,
                         state_.train_meter.total().mean_loss(), since_bar_.take()));
  }
  if (step % config_.log_interval != 0) return;
  const double speed = since_record_.take();
  Json record{{"event", "step"},
              {"step", step},
              {"loss", result.tally.mean_loss()},
              {"lr", result.lr},
              {"samples_per_sec", speed}};
  if (result.gradient_norm) record["grad_norm"] = *result.gradient_norm;
  if (state_.loss_scale.is_dynamic()) record["loss_scale"] = result.loss_scale;
  if (!result.finite) record["skipped"] = true;
  state_.metrics.add_progress(std::move(record));
  log::routine("step {}  epoch {}  loss {:.4f}  lr {:.3g}  {:.0f} samples/s", step,
               state_.train_sampler.epoch() + 1, result.tally.mean_loss(), result.lr, speed);
}

void Reporter::validation_round() {
  if (!bar_.is_due()) return;
  const Sampler& sampler = state_.val_sampler;
  draw_bar(fmt::format("validating {} of {}", sampler.position(), sampler.config().samples));
}

/// It goes by whichever limit is nearest in time.
void Reporter::draw_bar(const std::string& figures) {
  const Progress& now = state_.progress;
  const auto steps = static_cast<double>(now.step);
  std::optional<double> done;
  std::optional<double> left;
  if (const auto end =
          static_cast<double>(horizon_of(config_, now.step, state_.train_sampler).steps);
      end > 0) {
    done = steps / end;
    if (now.step > first_.step)
      left = (end - steps) * (now.seconds - first_.seconds) /
             static_cast<double>(now.step - first_.step);
  }
  if (const auto budget = config_.max_run_time; budget && (!left || *budget - now.seconds < left)) {
    done = now.seconds / *budget;
    left = *budget - now.seconds;
  }
  bar_.draw(done, left, fmt::format("epoch {}  {}", state_.train_sampler.epoch() + 1, figures));
}

EpochMetrics Reporter::epoch_metrics() const {
  EpochMetrics metrics =
      metrics_of_pass("train", state_.train_meter.total(), config_, state_.model.backend());
  if (state_.val_meter.total().samples > 0)
    metrics.merge(
        metrics_of_pass("val", state_.val_meter.total(), config_, state_.model.backend()));
  metrics["seconds"] = state_.train_meter.seconds() + state_.val_meter.seconds();
  return metrics;
}

void Reporter::epoch(const EpochMetrics& metrics, bool new_best) {
  const Sampler& sampler = state_.train_sampler;
  const int64_t step = state_.progress.step;
  const double speed = Pace{sampler.position(), state_.train_meter.seconds()}.take();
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
  report_time();
}

void Reporter::report_time() {
  const RankTimes own{take_time_spent(), deal(config_.lanes(), ranks_.size(), ranks_.rank()).size(),
                      peak_resident_bytes(), host_name()};
  std::vector<RankTimes> all;
  for (const std::string& text : ranks_.gather(own.text())) all.push_back(RankTimes::parse(text));
  if (all.empty()) return;
  const TimeReport report(all);
  Json record{{"event", "timing"},
              {"step", state_.progress.step},
              {"epoch", state_.train_sampler.epoch() + 1}};
  report.add_to(record);
  state_.metrics.add_event(record);
  log::info("{}", report.text());
}

}  // namespace stint
