#include "app/jobs/local_ranks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "app/jobs/own_program.hpp"
#include "base/environment.hpp"
#include "base/log.hpp"
#include "comm/world.hpp"
#include "io/descriptor.hpp"
#include "io/file_system.hpp"
#include "io/process_table.hpp"
#include "io/subprocess.hpp"
#include "preempt/signals.hpp"
#include "preempt/slurm.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr int kNotFound = 127;
constexpr const char* kCodeFileVariable = "STINT_EXIT_CODE_FILE";

pid_t start_detached(const std::vector<std::string>& words) {
  const std::vector<char*> pointers = c_strings(words);
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start a process");
  if (child > 0) return child;
  // A new session, so that only the parent gets Ctrl-C. The child still dies with the parent.
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (::getppid() == parent) ::execvp(pointers.front(), pointers.data());
  ::_exit(kNotFound);
}

struct Outcome {
  int code;
  bool has_crashed;
};

/// When a rank dies, mpirun sleeps for half a second before it kills the others, which can do
/// nothing more. The signal for a child's end wakes it, and is harmless at any other time.
class AbortHastener {
 public:
  AbortHastener(pid_t launcher, int64_t ranks) : launcher_(launcher), count_(ranks) {}

  void poll() {
    if (std::ssize(ranks_) < count_ && ++polls_ % kPollsPerSearch == 0)
      ranks_ = children_that_catch(launcher_, SIGTERM);
    const bool is_whole =
        std::ranges::all_of(ranks_, [](int rank) { return ::kill(rank, 0) == 0; });
    if (!is_whole && wakes_++ < kMostWakes) ::kill(launcher_, SIGCHLD);
  }

 private:
  static constexpr int kPollsPerSearch = 100;
  /// A script's ranks may also end in order, long apart.
  static constexpr int kMostWakes = 50;

  pid_t launcher_;
  int64_t count_;
  std::vector<int> ranks_;
  int64_t polls_ = 0;
  int64_t wakes_ = 0;
};

/// `ranks` is 0 if no launch will follow a crash.
Outcome launch_once(const std::vector<std::string>& words, int64_t ranks) {
  const Descriptor code_file(::memfd_create("stint-exit-code", MFD_CLOEXEC));
  const std::string code_path = fmt::format("/proc/{}/fd/{}", ::getpid(), code_file.get());
  set_environment(kCodeFileVariable, code_path.c_str());
  const pid_t launcher = start_detached(words);

  int status = 0;
  AbortHastener hastener(launcher, ranks);
  for (bool passed_on = false; ::waitpid(launcher, &status, WNOHANG) == 0;) {
    if (const int signal = received_signal(); signal != 0 && !passed_on) {
      // Retry until a rank is ready for the signal. One is enough, as the ranks agree to stop.
      for (const int rank : children_that_catch(launcher, signal))
        passed_on |= ::kill(rank, signal) == 0;
    }
    hastener.poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (shell_code(status) == kNotFound) throw Error("--ranks needs mpirun, which is not on PATH");
  const auto handed_over = parse_integer(posix_file_system().read_note(code_path));
  const auto code = static_cast<int>(handed_over.value_or(shell_code(status)));
  // A rank that aborts the job for its input has that code, which another launch would meet again.
  const bool is_lasting = code >= static_cast<int>(ExitCode::kBadInput) &&
                          code <= static_cast<int>(ExitCode::kDiverged);
  return {code, !handed_over && code != 0 && !is_lasting};
}

}  // namespace

int run_local_ranks(int64_t ranks, int64_t restarts, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = local_mpirun(ranks);
  words.push_back(own_program());
  words.insert(words.end(), arguments.begin(), arguments.end());
  for (int64_t made = 0;; ++made) {
    set_environment(kRestartsVariable, std::to_string(made).c_str());
    const Outcome outcome = launch_once(words, made < restarts ? ranks : 0);
    if (!outcome.has_crashed || made == restarts) return outcome.code;
    if (received_signal() != 0) return static_cast<int>(ExitCode::kRunAgain);
    log::warn("a rank died or hung: restart {} of {}", made + 1, restarts);
  }
}

int hand_over_exit_code(int code, bool is_root) {
  const auto path = environment(kCodeFileVariable);
  if (!path) return code;
  const bool lost =
      is_root && failure_of([&] { posix_file_system().write_text(*path, std::to_string(code)); });
  return lost ? code : 0;
}

}  // namespace stint
