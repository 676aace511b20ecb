#pragma once

#include <atomic>
#include <cstdint>

namespace stint {

/// What one thread is doing, and a count that grows while it makes progress. The watchdog reads it.
struct PhaseMarker {
  /// A string literal, or null while the thread has nothing to do.
  std::atomic<const char*> phase{nullptr};
  std::atomic<uint64_t> progress{0};
  /// Whom the thread waits for, so that a stall is probably not its own; or null.
  std::atomic<const char*> waiting{nullptr};
};

/// The markers of this process.
struct Phases {
  PhaseMarker main;
  PhaseMarker background;
  std::atomic<int64_t> step{0};
  /// If set, this profiler hook gets each phase's name as it begins, and null as it ends.
  std::atomic<int (*)(const char*)> trace{nullptr};
};

Phases& phases();

/// Makes the calling thread report to `marker`. Threads that never call this are not watched.
void watch_this_thread(PhaseMarker& marker);

/// Tells the watchdog that the calling thread is making progress in a long phase.
void note_progress();

/// Names what the calling thread does until the end of the scope. Entering and leaving count as
/// progress.
class Phase {
 public:
  explicit Phase(const char* literal);
  ~Phase();
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;

 private:
  const char* outer_;
  int (*trace_)(const char*) = phases().trace;
};

/// Marks the calling thread as waiting for other ranks until the end of the scope.
class WaitingForRanks {
 public:
  explicit WaitingForRanks(const char* whom = "another rank");
  ~WaitingForRanks();
  WaitingForRanks(const WaitingForRanks&) = delete;
  WaitingForRanks& operator=(const WaitingForRanks&) = delete;
};

}  // namespace stint
