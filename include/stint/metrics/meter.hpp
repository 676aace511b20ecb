#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "stint/base/stateful.hpp"
#include "stint/device/score_passes.hpp"

namespace stint {

/// What can be measured beside the loss.
enum class Metric { kAccuracy, kTop5, kMae, kRankTop1, kRankTop5 };

/// In the same order.
inline constexpr std::array<std::string_view, 5> kMetricNames{"accuracy", "top5", "mae",
                                                              "rank_top1", "rank_top5"};

/// Sums over some batches. They depend on the order of addition, so tallies are always added in the
/// order of their batches.
struct Tally {
  int64_t samples = 0;
  int64_t batches = 0;
  double loss = 0;
  /// Over the batches for the rank metrics, and else over the samples.
  std::array<double, kMetricNames.size()> sums{};
  /// Of a model's own metrics, over the samples.
  std::array<double, passes::kMostOwnMetrics> own{};

  double& operator[](Metric metric) { return sums[static_cast<size_t>(metric)]; }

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
  double mean(Metric metric) const {
    return sums[static_cast<size_t>(metric)] /
           static_cast<double>(metric >= Metric::kRankTop1 ? batches : samples);
  }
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
