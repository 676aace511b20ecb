#include "io/process_table.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "preempt/signals.hpp"

namespace stint {
namespace {

void end(pid_t child) {
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

// A signal to such a child of mpirun runs mpirun's handler, which aborts the whole job.
TEST(ProcessTable, AForkedChildDoesNotCatchWithItsParentsHandler) {
  const ScopedSignalHandlers handlers;
  const pid_t forked = ::fork();
  if (forked == 0) ::_exit(::pause());
  const pid_t shell = ::fork();
  if (shell == 0) {
    ::execlp("sh", "sh", "-c", "trap : USR1; kill -STOP $$", nullptr);
    ::_exit(1);
  }
  ::waitpid(shell, nullptr, WUNTRACED);
  EXPECT_EQ(children_that_catch(::getpid(), SIGUSR1), std::vector{shell});
  end(forked);
  end(shell);
}

}  // namespace
}  // namespace stint
