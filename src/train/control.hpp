#pragma once

#include <cstdint>
#include <vector>

#include "comm/communicator.hpp"

namespace stint {

/// What a rank has seen that bears on what all do next. After merging, it is what any rank saw.
struct Control {
  /// See StopReasons.
  uint64_t stop_reasons = 0;
  bool save_due = false;
  bool saver_busy = false;
  bool directory_lost = false;
  bool lane_failed = false;
  bool skipped_images = false;
  /// Since the last message. Only rank 0 may set it.
  double seconds = 0;
};

/// The hosts' one message of each step or validation round. Every field is either a flag or is set
/// by one rank only, so a bitwise OR merges them all and rounds nothing.
struct RoundMessage {
  Control control;
  /// Which parameters had a gradient.
  std::vector<bool> used;

  /// Collective. `used` must have the same length on all ranks.
  void merge(const Communicator& ranks);
};

}  // namespace stint
