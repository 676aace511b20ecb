#include "train/trainer.hpp"

#include <fmt/format.h>

#include "train/limits.hpp"

namespace stint {

Trainer::Trainer(const Communicator& ranks, Transport& transport, const TrainConfig& config,
                 const RunData& data, const SaveTarget& directory, RunState& state,
                 Checkpointer& checkpointer, std::optional<double> deadline, LaunchHistory earlier)
    : is_root_(ranks.is_root()),
      config_(config),
      state_(state),
      directory_(directory),
      checkpointer_(checkpointer),
      stepper_(ranks, transport, config, data, state, std::move(earlier)),
      reporter_(ranks, config, state),
      stop_watcher_(directory.files, is_root_ ? directory.path / kStopFile : Path(), deadline),
      first_step_(state.progress.step),
      first_step_saved_(checkpointer.committed() >= Position{first_step_}) {}

Ending Trainer::run() {
  try {
    Ending ending = loop();
    stepper_.leave_lane_for_audit();
    state_.notify("stop",
                  {{"reason", ending.reason}, {"finished", ending.code == ExitCode::kFinished}});
    return ending;
  } catch (const AgreedError& error) {
    if (state_.model.hooks() != nullptr) {
      // A script may have stopped halfway through changing its state, so no new save is made.
      failure_of([&] { checkpointer_.wait(); });
    } else if (error.code() == ExitCode::kBadInput && state_.progress.step > first_step_) {
      // The round that met bad data has changed nothing, so the work before it is worth keeping.
      checkpointer_.save_and_wait(position(), keeps_checkpoint());
    }
    throw;
  }
}

Ending Trainer::loop() {
  stepper_.connect();
  state_.notify("start");
  directory_.show(reporter_.live());
  since_last_round_.lap();
  stop_watcher_.start(process_seconds());
  while (true) {
    if (step_needs_closing(config_, state_)) {
      if (validation_is_due(config_, state_) && !validate()) break;
      close_step();
    }
    if (const auto limit = limit_reached(config_, state_)) {
      state_.progress.finished = true;
      checkpointer_.save_and_wait(position(), keeps_checkpoint());
      return {ExitCode::kFinished, std::string(*limit)};
    }
    // Unlike a signal, this limit lets an epoch that has just ended be validated first.
    if (config_.stop_after_steps == state_.progress.step - first_step_) {
      stop_reasons_ |= StopReasons::kStepLimit;
    }
    if (stop_reasons_ != 0) break;
    if (save_due_) checkpointer_.save(position());
    train_step();
  }
  checkpointer_.save_and_wait(position(), keeps_checkpoint());
  return {ExitCode::kRunAgain, StopReasons::name(stop_reasons_)};
}

void Trainer::train_step() {
  // A limit may have been raised in the middle of the validation that it had called for.
  if (state_.val_sampler.position() > 0) stepper_.reset_validation();
  const StepResult result =
      stepper_.train([this] { return observe(); }, checkpointer_.has_step(state_.progress.step));
  if (state_.model.hooks() != nullptr)
    state_.notify(
        "step",
        {{"loss", result.tally.loss.value()}, {"lr", result.lr}, {"skipped", !result.finite}});
  reporter_.step(result);
  follow(result.control, state_.progress.step);
  const bool epoch_wasted = state_.train_sampler.exhausted() &&
                            state_.train_meter.total().samples == 0 &&
                            state_.progress.bad_steps > 0;
  if (state_.progress.bad_steps < config_.max_bad_steps && !epoch_wasted) return;
  checkpointer_.wait();
  throw AgreedError(
      fmt::format("training diverged: steps {} to {} all had a loss or gradient that is NaN or "
                  "infinite. Try a lower --lr, and check the data{}",
                  state_.progress.step - state_.progress.bad_steps + 1, state_.progress.step,
                  config_.precision == "fp16" ? ". fp16 ends at 65504, and bf16 does not" : ""),
      ExitCode::kDiverged);
}

bool Trainer::validate() {
  while (!state_.val_sampler.exhausted()) {
    if (stop_reasons_ != 0) return false;
    if (save_due_) checkpointer_.save(position());
    const Control control = stepper_.validate([this] { return observe(); });
    reporter_.validation_round();
    follow(control, state_.val_sampler.steps_into_epoch());
  }
  return true;
}

void Trainer::close_step() {
  checkpointer_.wait();
  const int64_t step = state_.progress.step;
  const Position closed = closed_position();
  const bool validates = validation_is_due(config_, state_);
  const EpochMetrics found = validates ? reporter_.validation_metrics() : EpochMetrics();
  const bool is_best = validates && state_.best.offer(closed, found);
  const bool is_by_steps = validates && (config_.val_every || step == 0);
  const bool is_scheduled = is_by_steps && is_validation_step(config_, step);
  if (validates) state_.progress.validated_step = step;
  if (is_scheduled) {
    state_.validations.add(found);
    reporter_.validation(found, is_best, /*is_scheduled=*/true);
  }
  if (epoch_needs_closing(config_, state_)) {
    const EpochMetrics all =
        reporter_.epoch(is_by_steps ? EpochMetrics() : found, is_best && !is_by_steps);
    if (state_.train_sampler.exhausted()) {
      state_.history.add(all);
      state_.train_sampler.start_next_epoch();
      state_.train_meter = Meter();
      state_.progress.tokens_before_epoch = state_.progress.tokens;
      if (Hooks* hooks = state_.model.hooks()) hooks->forget(Hooks::Pass::kTraining);
    }
    state_.progress.closed_step = step;
  }
  // Last, since an extended run drops only the records at the end.
  if (is_by_steps && !is_scheduled) reporter_.validation(found, is_best, /*is_scheduled=*/false);
  stepper_.reset_validation();
  state_.progress.finished = limit_reached(config_, state_).has_value();
  checkpointer_.save(closed, keeps_checkpoint());
}

Control Trainer::observe() {
  Control control;
  control.stop_reasons = stop_watcher_.poll(process_seconds(), checkpointer_.save_seconds());
  if (is_root_) control.seconds = since_last_round_.lap();
  checkpointer_.observe(control);
  return control;
}

/// `count` is the steps, or the rounds of this validation, that are done.
void Trainer::follow(const Control& control, int64_t count) {
  if (is_root_) directory_.show(reporter_.live());
  stop_reasons_ |= control.stop_reasons;
  save_due_ = control.save_due || (config_.save_steps && count % *config_.save_steps == 0);
  checkpointer_.follow(control);
}

/// A checkpoint is named after its step. While that step is still being validated, the name
/// also says how far the validation has come, so that a later save of the same step sorts after it.
Position Trainer::position() const {
  using enum Position::Stage;
  const Position closed = closed_position();
  if (!step_needs_closing(config_, state_)) return closed;
  return {closed.step, closed.stage == kEnd ? kEndValidating : kValidating,
          state_.val_sampler.steps_into_epoch()};
}

/// The name for this step once nothing is left to validate. A name is never used twice, so if an
/// earlier launch has saved this very step, and this one closes it under a lower limit, it is
/// marked as the end.
Position Trainer::closed_position() const {
  const int64_t step = state_.progress.step;
  return {step, step == first_step_ && first_step_saved_ ? Position::Stage::kEnd
                                                         : Position::Stage::kReady};
}

bool Trainer::keeps_checkpoint() const {
  const Sampler& sampler = state_.train_sampler;
  return config_.save_interval && state_.progress.step > 0 && sampler.position() == 0 &&
         sampler.epoch() % *config_.save_interval == 0;
}

}  // namespace stint
