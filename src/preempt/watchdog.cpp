#include "preempt/watchdog.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "base/environment.hpp"
#include "base/link.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// After a link is cut, mpirun waits for its daemons on the other side until TCP gives up, which
/// takes a quarter of an hour. So leave a process behind that ends this rank's own mpirun if it
/// lingers.
void see_that_mpirun_ends() {
  constexpr int kGraceMilliseconds = 10'000;
  // The same on every architecture. The headers that the wheel is built with are older.
  constexpr long kPidfdOpen = 434;
  constexpr long kPidfdSendSignal = 424;
  if (environment_integer("OMPI_COMM_WORLD_LOCAL_SIZE") ==
      environment_integer("OMPI_COMM_WORLD_SIZE"))
    return;
  const pid_t parent = ::getppid();
  const auto handle = static_cast<int>(::syscall(kPidfdOpen, parent, 0));
  std::string program;
  std::ifstream(fmt::format("/proc/{}/comm", parent)) >> program;
  if (handle < 0 || (program != "mpirun" && program != "prterun" && program != "orterun")) return;
  // Not fork(), whose handlers take locks that the stuck thread may hold.
  if (::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) != 0) return;
  ::setsid();
  ::dup2(handle, 0);
  for (int other = 1; other < 4096; ++other) ::close(other);  // mpirun waits for its ranks' pipes.
  pollfd ended{0, POLLIN, 0};
  if (::poll(&ended, 1, kGraceMilliseconds) == 0)
    ::syscall(kPidfdSendSignal, 0, SIGKILL, nullptr, 0);
  ::_exit(0);
}

[[noreturn]] void leave(const std::string& reason, ExitCode code) {
  constexpr std::chrono::milliseconds kForTheLink{500};
  constexpr unsigned kSecondsToAbort = 10;
  // The log may be on the file system that hangs.
  std::signal(SIGALRM, [](int) { std::_Exit(static_cast<int>(ExitCode::kRunAgain)); });
  ::alarm(1);
  see_that_mpirun_ends();
  log::write(log::Level::kError,
             code == ExitCode::kRunAgain
                 ? reason + ". Run the same command again to go on from the last checkpoint"
                 : reason);
  ::alarm(kSecondsToAbort);
  Link& link = rank_link();
  link.cut = true;
  if (link.mutex.try_lock_for(kForTheLink) && link.abort) link.abort();
  std::_Exit(static_cast<int>(code));
}

void check_link() {
  Link& link = rank_link();
  std::optional<Error> failure;
  // A thread that is using the link sees a failure itself.
  if (const std::unique_lock lock(link.mutex, std::try_to_lock); lock && link.failure)
    failure = link.failure();
  if (failure)
    leave(fmt::format("after step {}: {}", phases().step.load(), failure->what()), failure->code());
}

}  // namespace

Watchdog::Watchdog(double timeout, bool is_root)
    : timeout_(timeout),
      period_(std::min(timeout / 50, 1.0)),
      is_root_(is_root),
      watches_{{{&phases().main}, {&phases().background}}},
      ticker_(period_, [this] {
        check_link();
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
  const char* waiting = watch.marker->waiting;
  const double waiting_share = is_root_ ? 0.85 : 0.95;
  if (watch.stalled < timeout_ * (waiting != nullptr ? waiting_share : 0.75)) return;

  leave(fmt::format("hung for {:.1f} s after step {}, while {}{} (--hang-timeout is {})",
                    watch.stalled, phases().step.load(), phase,
                    waiting != nullptr ? fmt::format(", waiting for {}", waiting) : "",
                    duration_text(timeout_)),
        ExitCode::kRunAgain);
}

}  // namespace stint
