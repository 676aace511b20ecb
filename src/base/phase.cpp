#include "base/phase.hpp"

namespace stint {
namespace {

PhaseMarker unwatched;
thread_local PhaseMarker* own_marker = &unwatched;

}  // namespace

Phases& phases() {
  static Phases process_phases;
  return process_phases;
}

void watch_this_thread(PhaseMarker& marker) { own_marker = &marker; }

void note_progress() { own_marker->progress.fetch_add(1, std::memory_order_relaxed); }

Phase::Phase(const char* literal) : outer_(own_marker->phase.exchange(literal)) {
  note_progress();
  if (trace_ != nullptr) trace_(literal);
}

Phase::~Phase() {
  if (trace_ != nullptr) trace_(nullptr);
  own_marker->phase = outer_;
  note_progress();
}

WaitingForRanks::WaitingForRanks(const char* whom) { own_marker->waiting = whom; }

WaitingForRanks::~WaitingForRanks() {
  own_marker->waiting = nullptr;
  note_progress();
}

}  // namespace stint
