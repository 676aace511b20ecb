#pragma once

#include <memory>
#include <span>
#include <vector>

#include "comm/transport.hpp"
#include "objective/tally.hpp"
#include "train/backend.hpp"

namespace stint {

/// What the devices find out in one step or round of validation. It is written, merged and acted on
/// there, and is all that the host reads back. Call its steps in order.
class RoundReport {
 public:
  struct Findings {
    /// A loss or gradient was NaN or infinite.
    bool not_finite;
    double gradient_norm;
    /// One per active lane.
    std::vector<kernels::Score> scores;
    std::vector<kernels::ClassCounts> classes;
    /// Of a step that is weighed: whether it changes nothing, and else its gradient's factor.
    bool is_skipped;
    double factor;

    /// Gives the tally of each lane in order, and then one with the counts of the classes.
    void add_to(const std::function<void(const Tally&)>& add) const;
  };

  RoundReport(Transport& transport, int64_t most_lanes, int64_t counters, int64_t classes);

  void begin(int64_t active_lanes);

  /// These are on the device. Only the rank that runs a lane may write its score, and only that of
  /// lane 0 the model's new integer buffers.
  ScorePlace place_of(int64_t lane) const;
  std::span<int64_t> counters() const;
  uint64_t* not_finite() const;

  /// Collective.
  void merge();
  /// Compares the step's real counts with the planned ones, after the merge.
  void weigh(double planned_count, int64_t planned_samples);

  /// These are on the device. All ranks write them alike, after the merge.
  double* gradient_norm() const;
  const uint64_t* skip() const;
  const kernels::StepFactors* factors() const;
  void start_reading();
  /// Waits for the work that the device was given before `start_reading`.
  Findings finish_reading() const;

 private:
  int64_t score_at(int64_t lane) const;
  std::span<uint64_t> in_use() const { return words_.span().first(score_at(active_lanes_)); }

  Transport& transport_;
  Device& device_;
  int64_t counter_count_;
  int64_t class_count_;
  int64_t active_lanes_ = 0;
  Buffer<uint64_t> words_;
  Buffer<uint64_t> on_host_;
  std::unique_ptr<Event> arrived_;
};

}  // namespace stint
