#include <sys/resource.h>

#include <chrono>
#include <thread>

#include "base/phase.hpp"
#include "comm/mpi_handle.hpp"

namespace stint {
namespace {

using namespace std::chrono_literals;
using WaitClock = std::chrono::steady_clock;

/// Whether this thread has often been preempted of late.
bool core_is_shared(WaitClock::time_point now) {
  static WaitClock::time_point looked = now;
  static WaitClock::time_point shared_until;
  static long preemptions = 0;
  if (now - looked >= 50ms) {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    if ((usage.ru_nivcsw - std::exchange(preemptions, usage.ru_nivcsw)) * 25ms > now - looked)
      shared_until = now + 250ms;
    looked = now;
  }
  return now < shared_until;
}

}  // namespace

void wait_for_all(std::span<MPI_Request> requests, const char* call) {
  const WaitingForRanks waiting;
  // Since the library last moved data, which shows in how long a test takes.
  WaitClock::time_point idle_since = WaitClock::now();
  for (WaitClock::time_point before = idle_since;;) {
    int done = 0;
    check_mpi(
        MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE),
        call);
    if (done != 0) return;
    const WaitClock::time_point now = WaitClock::now();
    if (now - std::exchange(before, now) > 20us) idle_since = now;
    if (now - idle_since < (core_is_shared(now) ? 200us : 5ms)) continue;
    std::this_thread::sleep_for(50us);
    before = WaitClock::now();
  }
}

}  // namespace stint
