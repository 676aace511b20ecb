#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "stint/base/error.hpp"

namespace stint {

/// A connection to the other ranks that works in the background, as NCCL's does. When it fails, no
/// call returns an error and its work just never ends, so the watchdog polls and aborts it.
struct Link {
  /// Held for every use of the connection, and to set the two functions.
  std::timed_mutex mutex;
  /// Both are empty while there is no connection.
  std::function<std::optional<Error>()> failure;
  std::function<void()> abort;
  /// Set by the watchdog before it aborts the connection and ends the process.
  std::atomic<bool> cut{false};

  /// For a thread that has waited for work. Aborted work ends with wrong numbers, which must not
  /// reach a checkpoint in the moment that the process has left.
  void stay_if_cut() const {
    while (cut) std::this_thread::sleep_for(std::chrono::seconds(1));
  }
};

inline Link& rank_link() {
  static Link link;
  return link;
}

}  // namespace stint
