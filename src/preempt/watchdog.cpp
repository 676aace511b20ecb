#include "stint/preempt/watchdog.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "stint/base/error.hpp"
#include "stint/base/log.hpp"
#include "stint/base/text.hpp"

namespace stint {

Watchdog::Watchdog(double timeout, bool is_root)
    : timeout_(timeout),
      period_(std::min(timeout / 50, 1.0)),
      is_root_(is_root),
      watches_{{{&phases().main}, {&phases().background}}},
      ticker_(period_, [this] {
        for (Watch& watch : watches_) check(watch);
      }) {}

void Watchdog::check(Watch& watch) const {
  const char* phase = watch.marker->phase;
  const uint64_t progress = watch.marker->progress;
  // Counted in ticks, not read from a clock: a job that Slurm suspends and resumes has not hung.
  watch.stalled = phase == nullptr || progress != watch.progress ? 0 : watch.stalled + period_;
  watch.progress = progress;

  // One rank should speak, and best the one that is stuck. So those that only wait give it a head
  // start, and rank 0 gets one over the rest.
  const bool waiting = watch.marker->waiting;
  const double waiting_share = is_root_ ? 0.85 : 0.95;
  if (watch.stalled < timeout_ * (waiting ? waiting_share : 0.75)) return;

  // The log may be on the file system that hangs.
  std::signal(SIGALRM, [](int) { std::_Exit(static_cast<int>(ExitCode::kRunAgain)); });
  ::alarm(1);
  log::write(log::Level::kError,
             fmt::format("hung for {:.1f} s after step {}, while {}{} (--hang-timeout is {}). Run "
                         "the same command again to go on from the last checkpoint",
                         watch.stalled, phases().step.load(), phase,
                         waiting ? ", waiting for another rank" : "", duration_text(timeout_)));
  std::_Exit(static_cast<int>(ExitCode::kRunAgain));
}

}  // namespace stint
