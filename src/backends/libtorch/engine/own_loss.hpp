#pragma once

#include <map>
#include <optional>
#include <set>

#include "backends/libtorch/engine/outputs.hpp"
#include "backends/libtorch/network/network.hpp"

namespace stint {

/// One batch's means under `--loss model`.
struct OwnMeans {
  /// To back-propagate: the loss's sum divided by the samples.
  at::Tensor loss;
  /// For `FoldScore::own`.
  at::Tensor pairs;
};

/// Reads the loss and the metrics that a model gives itself. The loss is the output named "loss",
/// or else the first. An output `NAME_count` says what `NAME` is a mean over.
class OwnLoss {
 public:
  OwnLoss(const TrainConfig& config, Schema data, c10::Device device)
      : config_(config), data_(std::move(data)), device_(device) {}

  /// Makes each value of these outputs a metric: their length does not follow the batch's.
  void set_vectors(std::set<std::string> names) { vectors_ = std::move(names); }

  /// Throws InputError for outputs that cannot be merged over batches.
  OwnMeans read(const Outputs& outputs, int64_t samples, bool training);

  static at::Tensor loss_in(const Outputs& outputs);
  /// Those that are left for Stint's own metrics and predictions.
  static Outputs others_in(Outputs outputs);

  /// Throws InputError if the loss has no count, and is not a mean over this batch's samples.
  void check(const Batch& batch, const UnevenMeans& uneven) const;

  /// Once it has read a batch.
  std::vector<std::string> metric_names(bool training) const {
    return names_[training ? 1 : 0].value_or(std::vector<std::string>());
  }

 private:
  Outputs metrics_in(const Outputs& outputs) const;

  const TrainConfig& config_;
  Schema data_;
  c10::Device device_;
  std::set<std::string> vectors_;
  /// In evaluation and in training.
  std::array<std::optional<std::vector<std::string>>, 2> names_;
  std::map<std::string, Merging> merging_;
  bool lacks_count_ = false;
};

}  // namespace stint
