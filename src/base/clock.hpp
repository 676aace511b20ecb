#pragma once

#include <atomic>
#include <chrono>

namespace stint {

/// Measures time on the monotonic clock, from its construction.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Returns `seconds()` and starts again.
  double lap() {
    const auto now = Clock::now();
    const double elapsed = std::chrono::duration<double>(now - start_).count();
    start_ = now;
    return elapsed;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// What `process_seconds` adds. A library's launch need not begin when the library is loaded.
inline std::atomic<double> process_clock_shift{0};

/// Seconds since the first call, which the program makes as it starts.
inline double process_seconds() {
  static const Stopwatch since_start;
  return since_start.seconds() + process_clock_shift;
}

/// Seconds since 1970, for records that people read. Never used to order anything.
inline double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace stint
