#pragma once

#include <array>
#include <cstdint>

#include "base/phase.hpp"
#include "base/ticker.hpp"

namespace stint {

/// Ends the process with exit code 75 when a watched thread makes no progress for `timeout`
/// seconds, and says in which step and phase. The launcher then ends the other ranks. It leaves by
/// `_exit`, since the stuck thread may hold any lock. It does the same at once if the link between
/// the ranks fails, and aborts that link before it leaves.
class Watchdog {
 public:
  Watchdog(double timeout, bool is_root);

 private:
  struct Watch {
    const PhaseMarker* marker;
    uint64_t progress = 0;
    double stalled = 0;
  };

  void check(Watch& watch) const;

  double timeout_;
  double period_;
  bool is_root_;
  std::array<Watch, 2> watches_;
  Ticker ticker_;
};

}  // namespace stint
