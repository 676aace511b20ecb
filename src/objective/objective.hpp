#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base/named.hpp"
#include "data/loader.hpp"

namespace stint {

struct LossConfig {
  std::string name = "cross-entropy";
  double label_smoothing = 0;
  double huber_delta = 1;
  std::string target_transform = "none";
  std::optional<int64_t> ignore_label = std::nullopt;
  std::vector<double> class_weights = {};
  /// "auto", "first" or "last": where a sample's output has its classes.
  std::string class_axis = "auto";
};

/// What a loss takes and what can be measured beside it. Its arithmetic is the back end's.
struct Objective {
  TargetKind targets;
  /// Names from `all_metrics`. The first is reported by default.
  std::vector<std::string> metrics = {};
  /// The flags of `LossConfig` that apply to it.
  std::vector<std::string> flags = {};
  /// The least and the greatest target.
  std::optional<std::array<float, 2>> range = std::nullopt;

  static Objective classification(std::vector<std::string> flags = {});
  static Objective regression(std::vector<std::string> flags = {});

  bool is_models_own() const { return targets == TargetKind::kForModel; }
  bool takes(const std::string& flag) const { return std::ranges::count(flags, flag) > 0; }
};

/// By the value of `--loss`.
Named<Objective>& objectives();
const Objective& objective_of(const LossConfig& loss);

/// Throws InputError, naming the row, for a target outside the loss's range, or for a missing one
/// that the loss cannot leave out.
void check_targets(const LossConfig& loss, const Schema& schema, const Batch& batch);

/// The first row of the batch that has a missing target, or one of these labels.
std::optional<int64_t> row_with_missing_target(const Schema& schema, const Batch& batch,
                                               std::span<const int64_t> labels);

}  // namespace stint
