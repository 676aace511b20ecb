#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/stateful.hpp"
#include "device/score_kernels.hpp"

namespace stint {

/// Sums over some batches. They depend on the order of addition, so tallies are always added in the
/// order of their batches.
struct Tally {
  int64_t samples = 0;
  /// Those that had a target that counts.
  int64_t batches = 0;
  kernels::Mean loss{};
  kernels::Mean log_loss{};
  /// In samples: one with several targets, such as a label for each pixel, counts by its share.
  kernels::Counts counts{};
  /// Batches whose highest target had the highest output, or one of the five highest.
  double best_first = 0;
  double best_in_five = 0;
  std::array<kernels::Mean, kernels::kMostOwnMetrics> own{};
  /// Kept only while a metric needs them, so they may cover fewer samples than the other sums.
  std::vector<kernels::ClassCounts> classes = {};
  int64_t samples_in_classes = 0;

  /// Of one batch.
  static Tally of(const kernels::Score& score);

  Tally& operator+=(const Tally& other);
};

/// The running totals of one pass over the training or the validation data.
class Meter final : public Stateful {
 public:
  void add(const Tally& tally);
  void add_seconds(double seconds) { seconds_ += seconds; }

  const Tally& total() const { return total_; }
  double seconds() const { return seconds_; }

  Json save() const override;
  /// A sum that the state lacks becomes NaN, unless nothing was counted yet.
  void restore(const Json& state) override;

 private:
  Tally total_;
  double seconds_ = 0;
  /// Whether the total is from a checkpoint that has no counts, and so stands for them by samples.
  bool lacks_counts_ = false;
};

}  // namespace stint
