#pragma once

#include <array>
#include <optional>

#include <algorithm>
#include "base/named.hpp"
#include "data/loader.hpp"
#include "device/score_kernels.hpp"

namespace stint {

struct LossConfig {
  std::string name = "cross-entropy";
  double label_smoothing = 0;
  double huber_delta = 1;
  std::string target_transform = "none";
};

/// What a loss takes and what can be measured beside it. Its arithmetic is the back end's.
struct Objective {
  /// What the device counts for each batch, which the metrics are made from.
  enum class Counts { kNothing, kLabelPlaces, kRightSides, kErrors };

  TargetKind targets;
  Counts counts;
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

/// Throws InputError, naming the row, for a target outside the loss's range.
void check_targets(const LossConfig& loss, const Schema& schema, const Batch& batch);

/// A metric is the mean of one number for each sample, or for each batch.
struct Metric {
  std::string_view name;
  bool lower_is_better;
  /// If so, it needs one target for each sample.
  bool is_per_batch;
  /// Over one batch.
  double (*sum)(const kernels::Score&);
};

std::span<const Metric> all_metrics();
/// The place in `all_metrics`, or its size.
size_t metric_index(std::string_view name);
/// For `val_NAME` or `train_NAME`. A model's own metric is judged by how its name ends.
bool lower_is_better(std::string_view name);

}  // namespace stint
