#include "train/reporter.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

#include "base/log.hpp"
#include "base/text.hpp"
#include "comm/world.hpp"
#include "io/process_table.hpp"
#include "metrics/time_report.hpp"
#include "train/limits.hpp"

namespace stint {
namespace {

/// Adds the metrics to a record, and returns them as they are logged.
std::string add_figures(const EpochMetrics& metrics, Json& record) {
  std::string figures;
  for (const auto& [name, value] : metrics) {
    record[name] = value;
    if (name != "seconds") figures += fmt::format("  {} {}", name, metric_text(value));
  }
  return figures;
}

/// 1 to 9, 10 to 90 in tens, and so on.
bool is_round(int64_t step) {
  while (step >= 10 && step % 10 == 0) step /= 10;
  return step < 10;
}

bool has_perplexity(bool training, const TrainConfig& config, const Backend& backend) {
  const Language language = backend.language();
  return (training ? language.has_training_perplexity : language.has_validation_perplexity) ||
         (config.data.window && config.reported_metrics().contains("perplexity"));
}

}  // namespace

EpochMetrics metrics_of_pass(const std::string& side, const Tally& total, const TrainConfig& config,
                             const Backend& backend) {
  EpochMetrics metrics{{side + "_loss", total.loss.value()}};
  const std::vector<std::string> own = backend.own_metrics(side == "train");
  for (size_t i = 0; i < own.size(); ++i)
    metrics[fmt::format("{}_{}", side, own[i])] = own_metric_value(own[i], total.own[i]);
  if (has_perplexity(side == "train", config, backend))
    metrics.try_emplace(side + "_perplexity", std::exp(total.log_loss.value()));
  for (const std::string& name : config.reported_metrics())
    metrics[fmt::format("{}_{}", side, name)] = find_metric(name)->value(total);
  return metrics;
}

void Reporter::Pace::add(const StepResult& result) {
  samples += result.tally.samples;
  tokens += result.tokens;
  seconds += result.control.seconds;
}

std::string Reporter::Pace::text() const {
  return tokens > 0 ? fmt::format("{:.0f} tokens/s", tokens_per_second())
                    : fmt::format("{:.0f} samples/s", samples_per_second());
}

std::string Reporter::place_text() const {
  const Sampler& sampler = state_.train_sampler;
  const int64_t samples = sampler.config().samples;
  if (state_.progress.tokens == 0)
    return samples < kEndless ? fmt::format("epoch {}  ", sampler.epoch() + 1) : "";
  const std::string tokens = rounded_count_text(static_cast<double>(state_.progress.tokens));
  if (samples >= kEndless) return tokens + " tokens  ";
  const double share = static_cast<double>(sampler.position()) / static_cast<double>(samples);
  return fmt::format("{} tokens  {:.3g} epochs  ", tokens,
                     static_cast<double>(sampler.epoch()) + share);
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
    // The mean of an epoch that never ends would lag far behind.
    const bool is_long =
        state_.progress.tokens > 0 || state_.train_sampler.config().samples >= kEndless;
    const Tally& shown = is_long ? result.tally : state_.train_meter.total();
    draw_bar(fmt::format("step {}  loss {}  {}", step, metric_text(shown.loss.value()),
                         std::exchange(since_bar_, {}).text()));
  }
  last_loss_ = result.tally.loss.value();
  if (step < config_.log_interval && is_round(step))
    state_.metrics.add_event(
        {{"event", "early"}, {"step", step}, {"loss", *last_loss_}, {"lr", result.lr}});
  if (step % config_.log_interval != 0) return;
  const Pace pace = std::exchange(since_record_, {});
  Json record{{"event", "step"},
              {"step", step},
              {"loss", result.tally.loss.value()},
              {"lr", result.lr},
              {"samples_per_sec", pace.samples_per_second()}};
  std::string perplexity;
  if (state_.progress.tokens > 0) {
    record["tokens"] = state_.progress.tokens;
    record["tokens_per_sec"] = pace.tokens_per_second();
  }
  if (has_perplexity(/*training=*/true, config_, state_.model.backend()))
    perplexity = add_figures({{"perplexity", std::exp(result.tally.log_loss.value())}}, record);
  if (result.gradient_norm) record["grad_norm"] = *result.gradient_norm;
  if (state_.loss_scale.is_dynamic()) record["loss_scale"] = result.loss_scale;
  if (!result.finite) record["skipped"] = true;
  for (const auto& [name, value] : metrics_of(Hooks::Pass::kLastStep)) record[name] = value;
  state_.metrics.add_progress(record);
  state_.notify("log", record);
  log::routine("step {}  {}loss {}{}  lr {:.3g}  {}", step, place_text(),
               metric_text(result.tally.loss.value()), perplexity, result.lr, pace.text());
}

void Reporter::validation_round() {
  if (!bar_.is_due()) return;
  const Sampler& sampler = state_.val_sampler;
  draw_bar(fmt::format("validating {} of {}", sampler.position(), sampler.config().samples));
}

LiveProgress Reporter::live() const {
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
  return {now.step, state_.train_sampler.epoch(), now.tokens, now.seconds, last_loss_, done, left};
}

void Reporter::draw_bar(const std::string& figures) {
  const LiveProgress now = live();
  bar_.draw(now.done, now.seconds_left, place_text() + figures);
}

EpochMetrics Reporter::metrics_of(Hooks::Pass pass) const {
  const std::string side = pass == Hooks::Pass::kValidation ? "val" : "train";
  const Meter& meter = pass == Hooks::Pass::kValidation ? state_.val_meter : state_.train_meter;
  EpochMetrics metrics;
  if (pass != Hooks::Pass::kLastStep)
    metrics = metrics_of_pass(side, meter.total(), config_, state_.model.backend());
  if (Hooks* hooks = state_.model.hooks()) {
    for (const auto& [name, value] : hooks->metrics(pass))
      metrics[fmt::format("{}_{}", side, name)] = value;
  }
  return metrics;
}

EpochMetrics Reporter::validation_metrics() const {
  return state_.val_meter.total().samples > 0 ? metrics_of(Hooks::Pass::kValidation)
                                              : EpochMetrics();
}

void Reporter::validation(const EpochMetrics& metrics, bool new_best, bool is_scheduled) {
  Json record{{"event", "validation"}, {"step", state_.progress.step}};
  const std::string figures = add_figures(metrics, record);
  record["val_examples"] = state_.val_meter.total().samples;
  if (state_.progress.tokens > 0) record["tokens"] = state_.progress.tokens;
  if (!is_scheduled) record["partial"] = true;
  is_scheduled ? state_.metrics.add_progress(record) : state_.metrics.add_provisional(record);
  log::info("step {}{}{}", state_.progress.step, figures, new_best ? "  (best)" : "");
  // The first epoch's own report may be weeks away.
  const Sampler& sampler = state_.train_sampler;
  if (sampler.epoch() == 0 && sampler.position() > 0 && !epoch_needs_closing(config_, state_))
    report_time();
  state_.notify("log", record);
  state_.notify("validation", record);
}

EpochMetrics Reporter::epoch(EpochMetrics metrics, bool new_best) {
  const bool has_validated = !metrics.empty();
  metrics.merge(metrics_of(Hooks::Pass::kTraining));
  metrics["seconds"] =
      state_.train_meter.seconds() + (has_validated ? state_.val_meter.seconds() : 0);
  const Sampler& sampler = state_.train_sampler;
  const int64_t step = state_.progress.step;
  const Progress& progress = state_.progress;
  const Pace pace{sampler.position(), progress.tokens - progress.tokens_before_epoch,
                  state_.train_meter.seconds()};
  Json record{{"event", "epoch"}, {"step", step}, {"epoch", sampler.epoch() + 1}};
  const std::string figures = add_figures(metrics, record);
  record["train_examples"] = state_.train_meter.total().samples;
  record["val_examples"] = has_validated ? state_.val_meter.total().samples : 0;
  record["lr"] = state_.progress.lr.value_or(state_.schedule.rate(step - 1, sampler.epoch()));
  record["samples_per_sec"] = pace.samples_per_second();
  if (progress.tokens > 0) {
    record["tokens"] = progress.tokens;
    record["tokens_per_sec"] = pace.tokens_per_second();
  }
  if (!sampler.exhausted()) record["partial"] = true;
  sampler.exhausted() ? state_.metrics.add_progress(record)
                      : state_.metrics.add_provisional(record);
  const std::string title =
      sampler.config().samples >= kEndless
          ? "all " + counted(step, "step")
          : fmt::format("epoch {}{}", sampler.epoch() + 1, sampler.exhausted() ? "" : " (partial)");
  log::info("{}{}  {:.2f} s  {}{}", title, figures, metrics.at("seconds"), pace.text(),
            new_best ? "  (best)" : "");
  report_time();
  state_.notify("log", record);
  if (has_validated) state_.notify("validation", record);
  if (sampler.exhausted()) state_.notify("epoch_end", record);
  return metrics;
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
