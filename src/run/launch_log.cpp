#include "run/launch_log.hpp"

#include "base/clock.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "device/cpu.hpp"
#include "run/options.hpp"

namespace stint {
namespace {

/// Warns of settings that are allowed, but do nothing or less than the user may think.
void warn_of_settings(const TrainConfig& config, bool on_gpu) {
  const Json defaults = settings_of(TrainConfig{});
  const Json settings = settings_of(config);
  const auto check_effect = [&](const char* name, bool has_effect, const std::string& choice) {
    if (!has_effect && settings[name] != defaults[name])
      log::warn("--{} has no effect on {}", name, choice);
  };
  const std::string& optimizer = config.optimizer.name;
  check_effect("momentum", optimizer == "sgd", optimizer);
  check_effect("betas", optimizer != "sgd", optimizer);
  check_effect("bn-momentum", !is_model_file(config.model.name), "a model from a file");
  check_effect("huber-delta", objective_of(config.loss).takes("huber-delta"), config.loss.name);
  for (const char* name : {"decay-epochs", "decay-factor"})
    check_effect(name, config.schedule.name == "step", "--schedule " + config.schedule.name);

  if (config.sync_bn)
    log::warn("with --sync-bn, a resume gives the same bits only on the same number of ranks");
  if (config.reduce == "native") {
    log::warn(
        "with --reduce native the library chooses the order of the sum, so a resume may give other "
        "bits, even on the same ranks");
  }
  if (on_gpu && config.allow_nondeterministic)
    log::warn("with --allow-nondeterministic, no two launches need give the same bits");
  if (on_gpu) return;
  check_effect("tf32", false, "a CPU");
  if (config.precision == "fp16") log::warn("on a CPU, fp16 is slower than fp32");
  if (config.precision == "bf16" && !has_bf16_units())
    log::warn("this processor has no units for bf16, so it is slower than fp32");
}

}  // namespace

void describe_run(const RunPlan& plan, const RunState& state, const Transport& transport) {
  const TrainConfig& config = plan.config;
  const RunData& data = plan.data;
  const int64_t steps_per_epoch = state.train_sampler.steps_per_epoch();
  log::info("data: {} training and {} validation samples of {}{}", data.train.size(),
            data.validation.size(), data.schema.inputs_text(),
            data.schema.classes > 0 ? fmt::format(", {} classes", data.schema.classes) : "");
  if (!config.data.val_path.empty() && data.validation.size() > 0)
    log::info("validating on {}", config.data.val_path);
  for (const std::string& note : data.notes) log::info("{}", note);
  log::info("model: {} with {} parameters to train; {} loss; {} with weight decay {}; {}",
            config.model.name, state.model.layout().parameters(), config.loss.name,
            config.optimizer.name, config.optimizer.weight_decay.value_or(0), config.precision);
  log::info("batch: {} of {} samples, {} per epoch, {} per rank", counted(config.lanes(), "lane"),
            config.batch_size, counted(steps_per_epoch, "step"),
            counted(config.threads.value_or(1), "thread"));
  if (!plan.start && is_model_file(config.model.name) && config.init_weights.empty())
    log::info("the weights start as the file has them, whatever --seed is");
  if (state.device.is_gpu()) log::info("GPU: {}; {}", state.device.kind(), transport.name());
  if (!state.device.is_gpu() && config.device == "auto")
    log::info("there is no GPU to use, so this trains on CPUs");
  if (data.shuffle_warning && !config.no_shuffle) log::warn("{}", *data.shuffle_warning);
  warn_of_settings(config, state.device.is_gpu());
  if (data.schema.classes == 1) log::warn("every label is 0, so there is nothing to learn");

  if (const auto warning =
          state.schedule.warning(horizon_of(config, state.progress.step, state.train_sampler))) {
    log::warn("{}", *warning);
  }
  if (plan.start) {
    log::info("resuming from {}", plan.start->directory.string());
  } else {
    log::info("starting a new run in {}", config.run_dir);
  }
}

void record_start(const RunPlan& run, RunState& state, int ranks, const Allocation& allocation,
                  const RunDirectory& directory) {
  Json record{{"event", "start"},
              {"step", state.progress.step},
              {"ranks", ranks},
              {"lanes", run.config.lanes()},
              {"threads", run.config.threads.value_or(1)},
              {"device", state.device.is_gpu() ? "cuda" : "cpu"},
              {"resumed_from", nullptr},
              {"startup_seconds", process_seconds()},
              {"training_seconds", state.progress.seconds},
              {"allocated_since", allocation.since},
              {"time", unix_time()}};
  if (run.start) {
    record["resumed_from"] = run.recovery.checkpoint ? run.start->manifest.position.name()
                                                     : run.start->directory.string();
  }
  if (!allocation.job_id.empty()) record["job_id"] = allocation.job_id;
  if (const auto beat = directory.predecessor()) {
    record["predecessor"] = {{"allocated_since", beat->allocated_since}, {"time", beat->time}};
  }
  state.metrics.add_event(record);
}

void record_stop(RunState& state, const std::string& reason, ExitCode code,
                 const std::string& detail) {
  state.metrics.add_event({{"event", "stop"},
                           {"step", state.progress.step},
                           {"reason", reason},
                           {"detail", detail},
                           {"exit_code", static_cast<int>(code)},
                           {"time", unix_time()}});
  try {
    state.metrics.sync();
  } catch (const Error& error) {
    log::warn("the last records are missing from {}: {}", kMetricsFile, error.what());
  }
}

}  // namespace stint
