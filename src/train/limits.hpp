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
  if (config.patience && state.history.epochs_since_best() >= *config.patience) return "patience";
  return std::nullopt;
}

/// Whether the current epoch, whole or cut short by a limit, is still to be validated and reported.
inline bool epoch_needs_closing(const TrainConfig& config, const RunState& state) {
  return state.train_sampler.exhausted() ||
         (limit_reached(config, state) && state.progress.closed_step != state.progress.step);
}

inline bool run_is_finished(const TrainConfig& config, const RunState& state) {
  return limit_reached(config, state) && !epoch_needs_closing(config, state);
}

}  // namespace stint
