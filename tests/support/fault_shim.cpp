// Preloaded into a real stint process, this makes chosen file operations fail, hang or bring a
// signal. `Fault` in jobs.py sets its variables and says what they mean.

#include <dirent.h>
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

#include "fault_profiles.hpp"

namespace {

using faults::Call;
using faults::real;
using faults::setting;

bool chosen(const std::string& operation, const std::string& path) {
  const std::string rank = setting("FAULT_RANK");
  const std::string switch_file = setting("FAULT_WHILE");
  return ("," + setting("FAULT_OPERATIONS") + ",").find("," + operation + ",") !=
             std::string::npos &&
         path.find(setting("FAULT_PATH")) != std::string::npos && !path.ends_with("/heartbeat") &&
         (rank.empty() || rank == setting("OMPI_COMM_WORLD_RANK") + setting("PMI_RANK")) &&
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
bool strike(const std::string& operation, const std::string& path) {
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

int pass(const Call& call, const faults::Work& work) {
  return strike(call.operation, call.path) ? -1 : static_cast<int>(faults::play(call, work));
}

Call on_descriptor(const char* operation, int file) {
  return {operation, faults::path_of(file), {}, file};
}

template <typename... Args>
int on_path(const char* operation, const char* function, const char* path, Args... args) {
  return pass({operation, path},
              [&](const char* own) { return real<int>(function, own, args...); });
}

int on_old_stat(const char* function, int version, const char* path, void* status) {
  return pass({"stat", path},
              [&](const char* own) { return real<int>(function, version, own, status); });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// These are named apart from the headers' structs and macros. Before 2.33, glibc's stat was
// __xstat.
int open_large(const char* path, int flags, mode_t mode) __asm__("open64");
int lock_file(int file, int operation) __asm__("flock");
int look(const char* path, void* status) __asm__("stat");
int look_at_link(const char* path, void* status) __asm__("lstat");
int old_look(int version, const char* path, void* status) __asm__("__xstat");
int old_large_look(int version, const char* path, void* status) __asm__("__xstat64");
int old_look_at_link(int version, const char* path, void* status) __asm__("__lxstat");

int open_large(const char* path, int flags, mode_t mode) {
  return on_path((flags & O_CREAT) != 0 ? "create" : "open", "open", path, flags, mode);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return open_large(path, flags, mode);
}

ssize_t write(int file, const void* data, size_t size) {
  const Call call = on_descriptor("write", file);
  if (strike(call.operation, call.path)) return -1;
  if (!faults::loses_write(call)) return real<ssize_t>("write", file, data, size);
  return real<ssize_t>("write", file, std::string(size, 0).data(), size);
}

ssize_t pread(int file, void* data, size_t size, off_t offset) {
  return pass(on_descriptor("pread", file),
              [&](const char*) { return real<ssize_t>("pread", file, data, size, offset); });
}

ssize_t pread64(int file, void* data, size_t size, off_t offset) {
  return pread(file, data, size, offset);
}

int fsync(int file) {
  return pass(on_descriptor("fsync", file), [&](const char*) { return real<int>("fsync", file); });
}

int close(int file) {
  return pass(on_descriptor("close", file), [&](const char*) { return real<int>("close", file); });
}

int lock_file(int file, int operation) {
  return strike("flock", faults::path_of(file)) ? -1 : real<int>("flock", file, operation);
}

int look(const char* path, void* status) { return on_path("stat", "stat", path, status); }
int look_at_link(const char* path, void* status) { return on_path("stat", "lstat", path, status); }

int old_look(int version, const char* path, void* status) {
  return on_old_stat("__xstat", version, path, status);
}

int old_large_look(int version, const char* path, void* status) {
  return old_look(version, path, status);
}

int old_look_at_link(int version, const char* path, void* status) {
  return on_old_stat("__lxstat", version, path, status);
}

DIR* opendir(const char* path) {
  DIR* directory = nullptr;
  pass({"list", path}, [&](const char* own) {
    directory = real<DIR*>("opendir", own);
    return directory != nullptr ? 0 : -1;
  });
  return directory;
}

ssize_t readlink(const char* path, char* target, size_t size) noexcept {
  return on_path("readlink", "readlink", path, target, size);
}

int rename(const char* from, const char* to) noexcept {
  return pass({"rename", to, from},
              [&](const char* own) { return real<int>("rename", from, own); });
}

int symlink(const char* target, const char* path) noexcept {
  return pass({"symlink", path},
              [&](const char* own) { return real<int>("symlink", target, own); });
}

int mkdir(const char* path, mode_t mode) noexcept { return on_path("mkdir", "mkdir", path, mode); }

int remove(const char* path) noexcept { return on_path("remove", "remove", path); }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
