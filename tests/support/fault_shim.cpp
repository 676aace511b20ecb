// Preloaded into a real stint process, this makes chosen file operations fail, hang or bring a
// signal. `Fault` in jobs.py sets its variables and says what they mean.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool chosen(const std::string& operation, const std::string& path) {
  const std::string rank = setting("FAULT_RANK");
  const std::string switch_file = setting("FAULT_WHILE");
  return setting("FAULT_OPERATIONS").find(operation) != std::string::npos &&
         path.find(setting("FAULT_PATH")) != std::string::npos && !path.ends_with("/heartbeat") &&
         (rank.empty() || rank == setting("OMPI_COMM_WORLD_RANK")) &&
         (switch_file.empty() || ::access(switch_file.c_str(), F_OK) == 0);
}

/// Another thread may take the signal, so this wraps the handlers and waits for their word.
void pause_for_signal() {
  static std::atomic<bool> signalled{false};
  static std::array<struct sigaction, NSIG> before{};
  struct sigaction wrapper{};
  wrapper.sa_flags = SA_RESTART;
  wrapper.sa_handler = [](int number) {
    before[number].sa_handler(number);
    signalled = true;
  };
  for (const int number : {SIGTERM, SIGUSR1}) ::sigaction(number, &wrapper, &before[number]);
  std::fputs("paused by the test\n", stderr);
  while (!signalled) ::usleep(1000);
}

/// Returns whether the operation is to fail, with errno set.
bool strike(const char* operation, const std::string& path) {
  static std::atomic<int> count{0};
  if (!chosen(operation, path)) return false;
  const int past_first = ++count - std::stoi(setting("FAULT_FIRST"));
  if (past_first < 0 || past_first >= std::stoi(setting("FAULT_TIMES"))) return false;
  const std::string action = setting("FAULT_ACTION");
  const int number = std::stoi(setting("FAULT_NUMBER"));
  while (action == "hang") ::pause();
  if (action == "pause") pause_for_signal();
  if (action == "signal") std::raise(number);
  errno = number;
  return action == "error";
}

bool strike_descriptor(const char* operation, int descriptor) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return ::readlink(link.c_str(), path.data(), path.size() - 1) > 0 &&
         strike(operation, path.data());
}

template <typename Result, typename... Args>
Result real(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(::dlsym(RTLD_NEXT, name))(args...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  const bool writes = (flags & O_CREAT) != 0;
  return writes && strike("create", path) ? -1 : real<int>("open", path, flags, mode);
}

ssize_t write(int file, const void* data, size_t size) {
  return strike_descriptor("write", file) ? -1 : real<ssize_t>("write", file, data, size);
}

ssize_t pread(int file, void* data, size_t size, off_t offset) {
  return strike_descriptor("pread", file) ? -1 : real<ssize_t>("pread", file, data, size, offset);
}

ssize_t pread64(int file, void* data, size_t size, off_t offset) {
  return pread(file, data, size, offset);
}

int fsync(int file) { return strike_descriptor("fsync", file) ? -1 : real<int>("fsync", file); }

// Named apart from <fcntl.h>'s struct flock.
int lock_file(int file, int operation) __asm__("flock");
int lock_file(int file, int operation) {
  return strike_descriptor("flock", file) ? -1 : real<int>("flock", file, operation);
}

int rename(const char* from, const char* to) noexcept {
  return strike("rename", to) ? -1 : real<int>("rename", from, to);
}

int symlink(const char* target, const char* path) noexcept {
  return strike("symlink", path) ? -1 : real<int>("symlink", target, path);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return strike("mkdir", path) ? -1 : real<int>("mkdir", path, mode);
}

int remove(const char* path) noexcept {
  return strike("remove", path) ? -1 : real<int>("remove", path);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
