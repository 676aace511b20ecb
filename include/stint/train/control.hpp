#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "stint/comm/communicator.hpp"
#include "stint/metrics/meter.hpp"

namespace stint {

/// What a rank has seen that bears on what all do next. After merging, it is what any rank saw.
struct Control {
  /// See StopReasons.
  uint64_t stop_reasons = 0;
  bool save_due = false;
  bool saver_busy = false;
  bool directory_lost = false;
  bool lane_failed = false;
  bool not_finite = false;
  bool skipped_images = false;
  /// Since the last message. Only rank 0 may set it.
  double seconds = 0;
};

/// The one small message of each step or validation round. Every field is either a flag or is set
/// by one rank only, so a bitwise OR merges them all and rounds nothing.
struct RoundMessage {
  Control control;
  /// Which parameters had a gradient.
  std::vector<bool> used;
  /// One per active lane, set by the rank that ran it.
  std::vector<Tally> lanes;
  /// The model's integer buffers after lane 0.
  std::vector<int64_t> counters = {};

  /// Collective. The vectors must have the same lengths on all ranks.
  void merge(const Communicator& ranks);
};

}  // namespace stint
