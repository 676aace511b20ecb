#pragma once

#include <optional>
#include <string_view>

#include "objective/tally.hpp"

namespace stint {

/// A figure of a whole pass over the data, which Stint computes from its sums.
struct Metric {
  enum class Needs {
    kLoss,
    kOutputs,
    /// `Tally::classes`, which costs more to keep.
    kClassCounts,
    /// It ranks the samples of each batch.
    kOneTarget,
  };

  std::string_view name;
  Needs needs;
  /// NaN if nothing was counted.
  double (*value)(const Tally&);
};

/// Null if there is none.
const Metric* find_metric(std::string_view name);

/// How a model's own metric is merged over batches, as its name tells.
enum class Merging {
  kMean,
  /// An accuracy: a mean over what the loss counts.
  kMeanOfTargets,
  /// A perplexity: the mean is of its logarithm.
  kLogarithm,
  /// An RMSE: the mean is of its square.
  kSquare,
  /// Such as F1. No values of batches give that of the whole set.
  kImpossible,
};

Merging merging_of(std::string_view name);

/// The whole pass's value of a model's own metric, from the mean that the tally has for it.
double own_metric_value(std::string_view name, const kernels::Mean& mean);

/// Nothing if the name does not tell.
std::optional<bool> lower_is_better(std::string_view name);

}  // namespace stint
