#include "preempt/signals.hpp"

#include <atomic>

namespace stint {
namespace {

constinit std::atomic<int> first_signal{0};
static_assert(std::atomic<int>::is_always_lock_free);

void note_signal(int number) {
  int none = 0;
  first_signal.compare_exchange_strong(none, number);
}

}  // namespace

void install_signal_handlers() {
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const StopSignal& signal : kStopSignals) ::sigaction(signal.number, &action, nullptr);
  // The wheel's launcher script blocks these signals until their handlers are in place.
  sigset_t held;
  sigemptyset(&held);
  for (const StopSignal& signal : kStopSignals) sigaddset(&held, signal.number);
  ::sigprocmask(SIG_UNBLOCK, &held, nullptr);
  action.sa_handler = SIG_IGN;
  for (const int number : {SIGPIPE, SIGXFSZ}) ::sigaction(number, &action, nullptr);
}

ScopedSignalHandlers::ScopedSignalHandlers() {
  for (const StopSignal& signal : kStopSignals)
    ::sigaction(signal.number, nullptr, &outer_[signal.number]);
  for (const int number : {SIGPIPE, SIGXFSZ}) ::sigaction(number, nullptr, &outer_[number]);
  first_signal = 0;
  install_signal_handlers();
}

ScopedSignalHandlers::~ScopedSignalHandlers() {
  for (const auto& [number, action] : outer_) ::sigaction(number, &action, nullptr);
}

void restore_default_signals() {
  for (const StopSignal& signal : kStopSignals) std::signal(signal.number, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
  if (first_signal != 0) std::raise(first_signal);
}

int received_signal() { return first_signal; }

}  // namespace stint
