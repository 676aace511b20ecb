#include "run/restored_run.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include <ranges>
#include <set>

#include "base/log.hpp"
#include "base/name_patterns.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "train/limits.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

/// The tensors of the one layer that feeds the loss.
std::vector<std::string> head_of(const Trial& trial) {
  std::set<std::string> modules;
  for (const std::string& weight : trial.heads) modules.insert(weight.substr(0, weight.rfind('.')));
  if (modules.size() != 1) {
    throw InputError(
        fmt::format("--new-head needs one layer that feeds the loss, and the model has {}. Name "
                    "those to renew in --skip-weights instead",
                    modules.empty() ? "none" : short_list({modules.begin(), modules.end()})));
  }
  log::info("the new head is `{}`", *modules.begin());
  // A model that is one layer has its tensors at the top.
  return *modules.begin() == "weight" ? std::vector<std::string>{"weight", "bias"}
                                      : std::vector{*modules.begin()};
}

void load_init_weights(const TrainConfig& config, FlatModel& model, const Trial& trial) {
  std::vector<std::string> skipped = config.new_head ? head_of(trial) : std::vector<std::string>();
  skipped.insert(skipped.end(), config.skip_weights.begin(), config.skip_weights.end());
  try {
    const WeightFiles files(config.init_weights);
    for (const std::string& pattern : config.skip_weights) {
      const auto fits = [&](const std::string& name) {
        return names_tensor(pattern, name) || names_tensor(pattern, unwrapped_name(name));
      };
      if (std::ranges::none_of(model.state_dict(), fits, &TensorRef::name) &&
          std::ranges::none_of(std::views::keys(files.tensors()), fits)) {
        throw InputError(fmt::format("neither the file nor the model has '{}'", pattern));
      }
    }
    const int64_t taken = model.load(config.init_weights, skipped);
    log::info("took {} of the model's {} tensors from {}", taken, model.state_dict().size(),
              config.init_weights);
  } catch (const Error& error) {
    rethrow_if_passing(error);
    throw InputError(
        fmt::format("--init-weights: {}\n--new-head leaves out the layer that feeds the loss, and "
                    "--skip-weights any others",
                    error.what()));
  }
}

void check_can_learn(const RunPlan& plan, const FlatModel& model) {
  const TrainConfig& config = plan.config;
  if (plan.data.schema.classes == 1 && model.backend().counted_classes() == 1) {
    if (config.data.window)
      throw InputError(
          "no built-in model is a language model: give a script, or an exported --model, as "
          "examples/gpt.py does. A model in C++ takes its vocabulary from --num-classes");
    throw InputError(
        "every label is 0, so there is one class and nothing to learn. If there are more, give "
        "--num-classes");
  }
  const std::string best = config.best_metric.substr(std::string_view("val_").size());
  if (objective_of(config.loss).is_models_own() && !config.is_script() && best != "loss" &&
      !config.reported_metrics().contains(best) && plan.data.validation.size() > 0 &&
      std::ranges::count(model.backend().own_metrics(false), best) == 0) {
    throw InputError(fmt::format(
        "--best-metric is {}, but in validation the model gives no '{}'{}", config.best_metric,
        best, find_metric(best) != nullptr ? ". Stint computes it under --metrics " + best : ""));
  }
}

/// A refusal of the model must not cost a run its checkpoint.
void advising_on_resume(const RunPlan& plan, const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    if (!plan.start || !is_model_file(plan.config.model.name)) throw;
    throw InputError(fmt::format(
        "{}\nThe run goes on from its checkpoint with a mended file under --allow-change model, "
        "or with a new --eval-model under --allow-change eval-model",
        error.what()));
  }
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
        "the best metric, its direction or what it is measured on has changed: `best` starts "
        "afresh, and {} is kept for good",
        best.name());
    run.former_best = best;
  }
}

void begin(const Communicator& ranks, const RunPlan& plan, RestoredRun& run) {
  RunState& state = *run.state;
  const int64_t step = state.progress.step;
  std::vector<std::string> files;
  for (const FileRecord& file : plan.start ? plan.start->manifest.files : std::vector<FileRecord>())
    files.push_back(file.name);
  ranks.agree_on(failure_of([&] {
    state.begin({plan.start ? plan.start->directory : Path(), files, plan.resets, step,
                 state.train_sampler.epoch(), state.schedule.horizon().steps,
                 horizon_of(plan.config, step, state.train_sampler).steps,
                 run_is_finished(plan.config, state), state.model.average()});
  }));
}

}  // namespace

RestoredRun::RestoredRun(const Communicator& ranks, const RunPlan& plan, Transport& transport) {
  const TrainConfig& config = plan.config;
  timed_step(ranks, "building the model", [&] {
    ranks.agree([&] {
      advising_on_resume(plan, [&] {
        state = std::make_unique<RunState>(config, plan.data, transport, plan.record.class_axis);
        trial = state->model.try_out(plan.data.train);
      });
      check_can_learn(plan, state->model);
    });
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
      if (!run_is_finished(config, *state))
        ranks.agree(
            [&] { state->schedule.check_reaches(horizon_of(config, step, state->train_sampler)); });
      if (const auto& best = plan.start->manifest.best)
        check_best(ranks, config.run_dir, *best, *this);
    } else if (!config.init_weights.empty()) {
      if (!config.is_script()) ranks.agree([&] { load_init_weights(config, state->model, trial); });
    } else if (config.new_head || !config.skip_weights.empty()) {
      throw AgreedError("--new-head and --skip-weights need --init-weights", ExitCode::kBadInput);
    }
  });
  const Phase phase("trying the model");
  begin(ranks, plan, *this);
  release_held_files();
  // The heap keeps what is freed, such as the weights as they were built.
  ::malloc_trim(0);
}

}  // namespace stint
