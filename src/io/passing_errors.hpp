#pragma once

#include <chrono>
#include <thread>

#include "base/clock.hpp"
#include "base/phase.hpp"
#include "stint/base/error.hpp"

namespace stint {

/// A failure of storage that says nothing of what is stored, as when a server restarts.
class PassingError : public Error {
 public:
  explicit PassingError(const std::string& message) : Error(message, ExitCode::kRunAgain) {}
};

/// Whether NFS, Lustre or BeeGFS give this `errno` for such a failure.
bool is_passing(int error);

/// Throws "cannot OPERATION PATH: cause", as a PassingError if it is one.
[[noreturn]] void fail_with(int error, std::string_view operation, const std::string& path);

/// For a handler that would give any error another meaning. Call it only inside one.
inline void rethrow_if_passing(const std::exception& error) {
  if (exit_code_of(error) == ExitCode::kRunAgain) throw;
}

/// As `failure_of`, where a failure is taken for an answer. So a passing one is thrown.
template <typename Work>
std::exception_ptr refusal_of(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    rethrow_if_passing(error);
    return std::current_exception();
  }
}

/// Runs `work` again after each PassingError, for a few seconds. Nested calls share that time.
template <typename Work>
auto with_retries(const Work& work) {
  constexpr double kPatienceSeconds = 3;
  const Stopwatch trying;
  for (std::chrono::milliseconds pause(10);; pause *= 3) {
    try {
      return work();
    } catch (const PassingError&) {
      if (trying.seconds() > kPatienceSeconds) throw;
    }
    note_progress();
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace stint
