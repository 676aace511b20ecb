#include "run/launch_log.hpp"

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "device/cpu.hpp"
#include "preempt/slurm.hpp"
#include "run/options.hpp"

namespace stint {
namespace {

/// Warns of settings that are allowed, but do nothing or less than the user may think.
void warn_of_settings(const RunPlan& plan, bool on_gpu) {
  const TrainConfig& config = plan.config;
  const Json defaults = settings_of(TrainConfig{});
  const Json settings = settings_of(config);
  const auto check_effect = [&](const char* name, bool has_effect, const std::string& choice) {
    if (!has_effect && settings[name] != defaults[name])
      log::warn("--{} has no effect on {}", name, choice);
  };
  const std::string& optimizer = config.optimizer.name;
  const bool is_object = plan.record.objects.contains("optimizer");
  check_effect("momentum", is_object || optimizer == "sgd", optimizer);
  check_effect("betas", is_object || optimizer != "sgd", optimizer);
  check_effect("class-axis", objective_of(config.loss).takes("class-axis"), config.loss.name);
  check_effect("huber-delta", objective_of(config.loss).takes("huber-delta"), config.loss.name);
  for (const char* name : {"decay-epochs", "decay-factor"})
    check_effect(name, config.schedule.name == "step", "--schedule " + config.schedule.name);

  check_effect("decay-steps", config.schedule.name == "wsd", "--schedule " + config.schedule.name);
  check_effect("min-lr", config.schedule.name != "constant", "--schedule constant");
  check_effect("restarts", environment(kRestartsVariable) || config.restarts == 0,
               "ranks that neither `stint train` nor a batch script of Stint's has started");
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
    log::warn("this CPU has no instructions for bf16, so it is slower than fp32");
}

void say_what_an_upgrade_changes(const RunPlan& plan, const Trial& trial) {
  std::vector<std::string> changes = plan.data.upgrades;
  changes.insert(changes.end(), trial.upgrades.begin(), trial.upgrades.end());
  if (is_model_file(plan.config.model.name) &&
      plan.config.model.bn_momentum != ModelConfig().bn_momentum)
    changes.emplace_back("--bn-momentum takes effect");
  if (is_from_release(plan.saved.data) && !changes.empty())
    log::info("this run began under an earlier Stint: {}", fmt::join(changes, "; "));
}

}  // namespace

void describe_run(const RunPlan& plan, const RunState& state, const Trial& trial,
                  const Transport& transport) {
  const TrainConfig& config = plan.config;
  const RunData& data = plan.data;
  const int64_t steps_per_epoch = state.train_sampler.steps_per_epoch();
  if (!config.is_script())
    log::info("data: {} training and {} validation samples of {}{}", data.train.size(),
              data.validation.size(), data.schema.inputs_text(),
              data.schema.classes > 0 && !config.data.window
                  ? fmt::format(", {} classes", data.schema.classes)
                  : "");
  if (!config.data.val_path.empty() && data.validation.size() > 0)
    log::info("validating on {}", config.data.val_path);
  for (const std::string& note : data.notes) log::info("{}", note);
  const std::string method =
      fmt::format("{} loss; {} with weight decay {}", config.loss.name, config.optimizer.name,
                  config.optimizer.weight_decay.value_or(0));
  log::info("model: {} with {} parameters to train; {}; {}",
            plan.record.objects.value("model", config.model.name),
            state.model.layout().parameters(), plan.record.objects.value("optimizer", method),
            config.precision);
  log::info("batch: {} of {} samples, {}{} per rank", counted(config.lanes(), "lane"),
            config.batch_size,
            data.train.size() < kEndless ? counted(steps_per_epoch, "step") + " per epoch, " : "",
            counted(config.threads.value_or(1), "thread"));
  if (!plan.start && is_model_file(config.model.name) && config.init_weights.empty())
    log::info("the weights start as the file has them, whatever --seed is");
  if (state.device.is_gpu()) log::info("GPU: {}; {}", state.device.kind(), transport.name());
  if (!state.device.is_gpu() && config.device == "auto")
    log::info("there is no GPU to use, so this trains on CPUs");
  for (const std::string& note : trial.notes) log::info("{}", note);
  if (data.validation.size() > 0)
    log::info("the best checkpoint is the one with the {} {}",
              config.criterion().lower_is_better ? "lowest" : "highest", config.best_metric);
  warn_of_settings(plan, state.device.is_gpu());

  if (const auto warning =
          state.schedule.warning(horizon_of(config, state.progress.step, state.train_sampler))) {
    log::warn("{}", *warning);
  }
  if (plan.start) {
    log::info("resuming from {}", plan.start->directory.string());
    say_what_an_upgrade_changes(plan, trial);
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
  if (run.data.train.size() < kEndless) record["epoch_samples"] = run.data.train.size();
  if ((run.resets & kAnyChange) != 0) record["changed"] = true;
  if (!run.config.resume.empty()) record["resume"] = run.config.resume;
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
