#include <fmt/format.h>

#include <ranges>

#include "base/log.hpp"
#include "base/name_patterns.hpp"
#include "base/phase.hpp"
#include "run/restored_run.hpp"
#include "train/limits.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

void load_init_weights(const TrainConfig& config, const RunState& state) {
  const FlatModel& model = state.model;
  std::vector<std::string> skipped = config.skip_weights;
  if (config.new_head) skipped.push_back(model.head());
  try {
    const SafetensorsReader file(posix_file_system(), config.init_weights);
    for (const std::string& pattern : config.skip_weights) {
      const auto fits = [&](const std::string& name) { return names_tensor(pattern, name); };
      if (std::ranges::none_of(model.state_dict(), fits, &TensorRef::name) &&
          std::ranges::none_of(std::views::keys(file.entries()), fits)) {
        throw InputError(fmt::format("neither the file nor the model has '{}'", pattern));
      }
    }
    const int64_t taken = load_weights(file, state.device, model.state_dict(), skipped);
    log::info("took {} of the model's {} tensors from {}", taken, model.state_dict().size(),
              config.init_weights);
  } catch (const Error& error) {
    throw InputError(
        fmt::format("--init-weights: {}\n--new-head leaves out {}, and --skip-weights any others",
                    error.what(), model.head()));
  }
}

void dry_run(const RunPlan& plan, RunState& state) {
  const TrainConfig& config = plan.config;
  FlatModel& model = state.model;
  if (!model.backend().needs_dry_run()) return;
  const Sampler first({.samples = plan.data.train.size(),
                       .batch_size = std::min<int64_t>(2, config.batch_size),
                       .lanes = 1});
  DeviceLoader loader(state.device, plan.data.train, 2, /*workers=*/0);
  loader.start(first, {0, 1});
  for (int64_t tries = first.steps_per_epoch(); tries > 0; --tries) {
    const DeviceBatch batch = loader.next();
    if (batch.host.samples == 0) continue;
    model.check(batch.host);
    try {
      model.dry_run(batch, plan.data.validation.size() > 0);
    } catch (const std::exception& error) {
      if (exit_code_of(error) == ExitCode::kRunAgain) throw;
      throw InputError(
          fmt::format("{} cannot run on the first samples: {}", config.model.name, error.what()));
    }
    break;
  }
  const std::string best = config.best_metric.substr(std::string_view("val_").size());
  if (objective_of(config.loss).is_models_own() && best != "loss" &&
      std::ranges::count(model.backend().own_metrics(false), best) == 0)
    throw InputError(fmt::format("--best-metric is {}, but in validation the model gives no '{}'",
                                 config.best_metric, best));
}

void check_best(const Communicator& ranks, const Path& run_directory, const Position& best,
                RestoredRun& run) {
  RunState& state = *run.state;
  const Path path = run_directory / kCheckpointsFolder / best.name();
  if (ranks.any(ranks.is_root() && !posix_file_system().exists(path))) {
    log::warn("the best checkpoint so far, {}, is not in this run directory: `best` starts afresh",
              best.name());
    state.best.clear();
  } else if (!state.best.get() && !run.finished) {
    log::warn(
        "the best metric or what it is measured on has changed: `best` starts afresh, and {} is "
        "kept for good",
        best.name());
    run.former_best = best;
  }
}

}  // namespace

RestoredRun::RestoredRun(const Communicator& ranks, const RunPlan& plan, Transport& transport) {
  const TrainConfig& config = plan.config;
  timed_step(ranks, "building the model", [&] {
    ranks.agree([&] { state = std::make_unique<RunState>(config, plan.data, transport); });
  });
  timed_step(ranks, plan.start ? "loading the checkpoint" : "initialising the weights", [&] {
    if (plan.start) {
      state->load(ranks, posix_file_system(), *plan.start, plan.resets);
      ranks.on_root([&] { state->skipped_images.check_still_bad(plan.data); });
      const int64_t step = phases().step = state->progress.step;
      if ((plan.resets & kSchedule) != 0)
        state->schedule = Schedule(config.schedule, horizon_of(config, step, state->train_sampler),
                                   config.lanes());
      finished = plan.recovery.checkpoint && run_is_finished(config, *state);
      if (const auto& best = plan.start->manifest.best)
        check_best(ranks, config.run_dir, *best, *this);
    } else if (!config.init_weights.empty()) {
      ranks.agree([&] { load_init_weights(config, *state); });
    } else if (config.new_head || !config.skip_weights.empty()) {
      throw AgreedError("--new-head and --skip-weights need --init-weights", ExitCode::kBadInput);
    }
    ranks.agree([&] { dry_run(plan, *state); });
  });
}

}  // namespace stint
