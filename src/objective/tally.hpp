#pragma once

#include <array>
#include <cstdint>

#include "base/stateful.hpp"
#include "objective/objective.hpp"

namespace stint {

/// Sums over some batches. They depend on the order of addition, so tallies are always added in the
/// order of their batches.
struct Tally {
  int64_t samples = 0;
  int64_t batches = 0;
  double loss = 0;
  /// In the order of `all_metrics`.
  std::array<double, 16> sums{};
  /// Of a model's own metrics, over the samples.
  std::array<double, kernels::kMostOwnMetrics> own{};

  /// Of one batch.
  static Tally of(const kernels::Score& score, const Objective& objective);

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    batches += other.batches;
    loss += other.loss;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += other.sums[i];
    for (size_t i = 0; i < own.size(); ++i) own[i] += other.own[i];
    return *this;
  }

  /// NaN if there are no samples.
  double mean_loss() const { return loss / static_cast<double>(samples); }
  double mean(std::string_view metric) const;
};

/// The running totals of one pass over the training or the validation data.
class Meter final : public Stateful {
 public:
  void add(const Tally& tally) { total_ += tally; }
  void add_seconds(double seconds) { seconds_ += seconds; }

  const Tally& total() const { return total_; }
  double seconds() const { return seconds_; }

  Json save() const override;
  void restore(const Json& state) override;

 private:
  Tally total_;
  double seconds_ = 0;
};

}  // namespace stint
