#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <utility>

#include "base/phase.hpp"

namespace stint {

/// Runs `work` on a new thread, which the watchdog watches under the name `phase`. A process runs
/// one such thread at a time.
inline std::future<void> run_watched(const char* phase, std::function<void()> work) {
  return std::async(std::launch::async, [phase, work = std::move(work)] {
    watch_this_thread(phases().background);
    const Phase marked(phase);
    work();
  });
}

/// How long the main thread waits for such a thread between two collectives. The watchdog counts
/// each collective as progress.
inline constexpr std::chrono::milliseconds kPatientWait{20};

inline bool is_done(const std::future<void>& work, std::chrono::milliseconds within) {
  return !work.valid() || work.wait_for(within) == std::future_status::ready;
}

}  // namespace stint
