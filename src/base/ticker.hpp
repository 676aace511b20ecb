#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace stint {

/// Calls a function on a thread of its own, again and again, until it is destroyed.
class Ticker {
 public:
  Ticker(double period_seconds, std::function<void()> tick)
      : thread_([period_seconds, tick = std::move(tick)](const std::stop_token& stop) {
          const std::chrono::duration<double> period(period_seconds);
          std::mutex mutex;
          std::condition_variable_any wake;
          std::unique_lock lock(mutex);
          while (!wake.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) tick();
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace stint
