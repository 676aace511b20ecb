#pragma once

#include <cstdint>

#include "stint/base/stateful.hpp"

namespace stint {

/// Sums over some samples. The sum of losses depends on the order of addition, so tallies are
/// always added in the order of their batches.
struct Tally {
  int64_t samples = 0;
  double loss = 0;
  int64_t correct = 0;

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    loss += other.loss;
    correct += other.correct;
    return *this;
  }

  /// NaN if there are no samples.
  double mean_loss() const { return loss / static_cast<double>(samples); }
  double accuracy() const { return static_cast<double>(correct) / static_cast<double>(samples); }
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
