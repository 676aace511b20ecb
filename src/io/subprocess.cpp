#include "io/subprocess.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/clock.hpp"
#include "base/phase.hpp"
#include "io/descriptor.hpp"

namespace stint {
namespace {

std::optional<pid_t> spawn(const std::vector<std::string>& words, const ProgramOptions& options,
                           int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (options.hide_errors) {
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, words.front().c_str(), &actions, nullptr,
                                   c_strings(words).data(), c_strings(options.environment).data());
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? std::optional(child) : std::nullopt;
}

}  // namespace

Environment current_environment() {
  Environment entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::vector<char*> c_strings(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = const_cast<char*>(words[i].c_str());
  return pointers;
}

int shell_code(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

std::optional<ProgramResult> run_program(const std::vector<std::string>& words,
                                         const ProgramOptions& options) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const Descriptor reader(ends[0]);
  const auto child = spawn(words, options, Descriptor(ends[1]).get());
  if (!child) return std::nullopt;

  std::string output;
  std::array<char, 4096> piece{};
  for (const Stopwatch running;; note_progress()) {
    if (options.timeout && running.seconds() > *options.timeout) {
      ::kill(*child, SIGKILL);
      break;
    }
    pollfd readable{reader.get(), POLLIN, 0};
    if (::poll(&readable, 1, /*timeout=*/50) <= 0) continue;
    const ssize_t count = ::read(reader.get(), piece.data(), piece.size());
    if (count <= 0) break;
    output.append(piece.data(), count);
  }
  int status = 0;
  while (::waitpid(*child, &status, 0) < 0 && errno == EINTR) continue;
  return ProgramResult{shell_code(status), output};
}

}  // namespace stint
