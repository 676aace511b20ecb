#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/stateful.hpp"
#include "checkpoint/position.hpp"

namespace stint {

/// An epoch's figures by name, such as `val_loss`.
using EpochMetrics = std::map<std::string, double>;

/// Whether `value` of the named metric beats `best`. NaN beats nothing, and a tie keeps the
/// earlier.
bool improves(const std::string& metric, double value, std::optional<double> best);

/// The metrics of every whole epoch.
class History final : public Stateful {
 public:
  /// `metric` is the one that decides which epoch is best.
  explicit History(std::string metric) : metric_(std::move(metric)) {}

  void add(EpochMetrics epoch);
  /// Compares later epochs only with each other, as when the validation data has changed.
  void start_comparing_afresh();

  /// One line per epoch, for people and spreadsheets.
  std::string csv() const;
  int64_t epochs_since_best() const { return epochs_since_best_; }

  Json save() const override;
  void restore(const Json& state) override;

 private:
  std::string metric_;
  std::vector<EpochMetrics> epochs_;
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

  explicit BestCheckpoint(std::string metric) : metric_(std::move(metric)) {}

  const std::optional<Entry>& get() const { return best_; }
  /// Returns whether the checkpoint about to be saved at `position` is the new best.
  bool offer(const Position& position, const EpochMetrics& metrics);
  /// Call it when a save is committed.
  void saved(const Position& position);
  /// Goes back to the last best that was committed, unless the best is the save now to be made.
  void forget_unsaved(const Position& now);
  void clear() { best_ = committed_ = std::nullopt; }

  Json save() const override;
  /// A best by another metric is forgotten.
  void restore(const Json& state) override;

 private:
  std::string metric_;
  std::optional<Entry> best_;
  std::optional<Entry> committed_;
};

}  // namespace stint
