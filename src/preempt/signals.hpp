#pragma once

#include <array>
#include <csignal>
#include <map>
#include <string_view>

namespace stint {

struct StopSignal {
  int number;
  std::string_view name;
};

/// The signals that ask for a clean stop.
inline constexpr std::array<StopSignal, 4> kStopSignals{
    {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}, {SIGUSR1, "SIGUSR1"}, {SIGUSR2, "SIGUSR2"}}};

/// From now on a stop signal only sets a flag, however often it comes. A closed pipe or a limit on
/// file size becomes an error of the write that met it. Safe to call before libraries are set up.
void install_signal_handlers();

/// The same until the end of the scope, for a library. It forgets any earlier signal.
class ScopedSignalHandlers {
 public:
  ScopedSignalHandlers();
  ~ScopedSignalHandlers();
  ScopedSignalHandlers(const ScopedSignalHandlers&) = delete;
  ScopedSignalHandlers& operator=(const ScopedSignalHandlers&) = delete;

 private:
  std::map<int, struct sigaction> outer_;
};

/// For a command that has nothing to save, and may simply die.
void restore_default_signals();

/// The first stop signal that this process received, or 0.
int received_signal();

}  // namespace stint
