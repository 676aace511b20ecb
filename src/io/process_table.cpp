#include "io/process_table.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "base/text.hpp"

namespace stint {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

/// Process IDs are unique only within one boot and one namespace.
std::string process_space() {
  std::error_code error;
  const std::string space = std::filesystem::read_symlink("/proc/self/ns/pid", error).string();
  const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  return error || boot.empty() ? "" : boot + "/" + space;
}

struct Status {
  std::string state;
  std::string parent;
  std::string start_time;
};

/// Empty fields if /proc does not show the process.
Status status_of(int64_t pid) {
  constexpr size_t kStartTimeField = 19;  // Counted from the state, which follows the name.
  const std::string line = first_line(fmt::format("/proc/{}/stat", pid));
  const auto fields = split(trim(line.substr(line.rfind(')') + 1)), ' ');
  return fields.size() > kStartTimeField ? Status{fields[0], fields[1], fields[kStartTimeField]}
                                         : Status{};
}

bool catches(int64_t pid, int signal) {
  constexpr std::string_view kLabel = "SigCgt:";
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string line; std::getline(status, line);) {
    if (!line.starts_with(kLabel)) continue;
    return ((std::stoull(line.substr(kLabel.size()), nullptr, 16) >> (signal - 1)) & 1U) != 0;
  }
  return false;
}

}  // namespace

int nearest_ancestor(const std::vector<std::string>& names) {
  for (int64_t pid = ::getppid(); pid > 1; pid = parse_integer(status_of(pid).parent).value_or(0)) {
    const std::string own = first_line(fmt::format("/proc/{}/comm", pid));
    if (std::ranges::any_of(names, [&](const std::string& name) { return own.starts_with(name); }))
      return static_cast<int>(pid);
  }
  return 0;
}

int64_t peak_resident_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} * 1024;
}

std::string own_process_identity() {
  const std::string space = process_space();
  const std::string start = status_of(::getpid()).start_time;
  return space.empty() || start.empty() ? "" : fmt::format("{} {} {}", space, ::getpid(), start);
}

bool process_has_ended(const std::string& identity) {
  const auto parts = split(identity, ' ');
  if (parts.size() != 3 || parts[0] != process_space()) return false;
  const int64_t pid = parse_integer(parts[1]).value_or(0);
  if (pid <= 0) return false;
  const Status status = status_of(pid);
  // /proc may hide other users' processes. Signal 0 sends nothing, and only asks.
  if (status.state.empty()) return ::kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH;
  return status.state == "Z" || status.start_time != parts[2];
}

std::vector<int> own_kind_below(int parent, int signal) {
  std::vector<int> found;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const int64_t pid = parse_integer(entry.path().filename().string()).value_or(0);
    if (pid > 0 && status_of(pid).parent == std::to_string(parent) &&
        std::filesystem::equivalent(entry.path() / "exe", "/proc/self/exe", gone) &&
        catches(pid, signal)) {
      found.push_back(static_cast<int>(pid));
    }
  }
  return found;
}

}  // namespace stint
