#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/stateful.hpp"
#include "checkpoint/position.hpp"

namespace stint {

/// An epoch's figures by name, such as `val_loss`.
using EpochMetrics = std::map<std::string, double>;

/// What decides which epoch is the best.
struct Criterion {
  std::string metric;
  bool lower_is_better = true;

  /// NaN beats nothing, and a tie keeps the earlier.
  bool improves(double value, std::optional<double> best) const;
};

/// The metrics of every whole epoch, or of every validation.
class History final : public Stateful {
 public:
  /// One that `is_optional` saves nothing while it is empty.
  explicit History(Criterion criterion, bool is_optional = false)
      : criterion_(std::move(criterion)), is_optional_(is_optional) {}

  void add(EpochMetrics epoch);
  /// Compares later epochs only with each other, as when the validation data has changed.
  void start_comparing_afresh();

  /// One line per epoch, for people and spreadsheets.
  std::string csv() const;
  /// `json_text(save())`. Like `csv`, it formats only the epochs that are new since the last call.
  std::string json() const;
  const Criterion& criterion() const { return criterion_; }
  std::optional<double> best() const { return best_; }
  int64_t epochs_since_best() const { return epochs_since_best_; }

  Json save() const override;
  void restore(const Json& state) override;

 private:
  Criterion criterion_;
  bool is_optional_;
  std::vector<EpochMetrics> epochs_;
  std::set<std::string> names_;
  /// Of the first epochs.
  struct Text {
    std::string text;
    size_t epochs = 0;
  };
  mutable Text csv_, json_;
  int64_t compared_from_ = 0;
  std::optional<double> best_;
  int64_t epochs_since_best_ = 0;
};

/// Which checkpoint has the best metric so far.
class BestCheckpoint final : public Stateful {
 public:
  struct Entry {
    Position position;
    double value;
  };

  explicit BestCheckpoint(Criterion criterion) : criterion_(std::move(criterion)) {}

  const std::optional<Entry>& get() const { return best_; }
  /// Returns whether the checkpoint about to be saved at `position` is the new best.
  bool offer(const Position& position, const EpochMetrics& metrics);
  void clear() { best_.reset(); }

  Json save() const override;
  /// A best by another criterion is forgotten.
  void restore(const Json& state) override;

 private:
  Criterion criterion_;
  std::optional<Entry> best_;
};

}  // namespace stint
