#pragma once

#include <optional>
#include <string_view>

#include "train/run_state.hpp"

namespace stint {

/// The name of the limit that the run has reached, if any. The same on every rank.
inline std::optional<std::string_view> limit_reached(const TrainConfig& config,
                                                     const RunState& state) {
  if (config.epochs && state.train_sampler.epoch() >= *config.epochs) return "epochs";
  if (config.max_steps && state.progress.step >= *config.max_steps) return "max-steps";
  if (config.max_run_time && state.progress.seconds >= *config.max_run_time) return "max-run-time";
  const History& compared = config.val_every ? state.validations : state.history;
  if (config.patience && compared.epochs_since_best() >= *config.patience) return "patience";
  if (state.progress.is_called_off) return "callback";
  return std::nullopt;
}

/// Whether the current epoch, whole or cut short by a limit, is still to be reported.
inline bool epoch_needs_closing(const TrainConfig& config, const RunState& state) {
  return state.train_sampler.exhausted() ||
         (limit_reached(config, state) && state.progress.closed_step != state.progress.step);
}

/// Whether `--val-every` or `--val-first` asks for a validation after this step.
inline bool is_validation_step(const TrainConfig& config, int64_t step) {
  return step == 0 ? config.val_first : config.val_every && step % *config.val_every == 0;
}

inline bool validation_is_due(const TrainConfig& config, const RunState& state) {
  const Sampler& sampler = state.train_sampler;
  const bool closes = epoch_needs_closing(config, state);
  if (closes && !config.val_every) return true;
  const bool ends =
      closes && (limit_reached(config, state) || config.epochs == sampler.epoch() + 1);
  return state.val_sampler.config().samples > 0 &&
         state.progress.validated_step != state.progress.step &&
         (ends || is_validation_step(config, state.progress.step));
}

/// Whether a validation or an epoch's report comes before the next step.
inline bool step_needs_closing(const TrainConfig& config, const RunState& state) {
  return epoch_needs_closing(config, state) || validation_is_due(config, state);
}

inline bool run_is_finished(const TrainConfig& config, const RunState& state) {
  return limit_reached(config, state) && !step_needs_closing(config, state);
}

}  // namespace stint
