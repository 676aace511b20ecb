#include "io/process_table.hpp"

#include <fmt/format.h>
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

/// In a file whose lines are a name and a number. 0 if it is not there.
int64_t figure_in(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  int64_t figure = 0;
  for (std::string word; file >> word;) {
    if (word == name && file >> figure) break;
  }
  return figure;
}

struct ControlGroup {
  std::string folder;
  /// Of version 1.
  bool is_old;
};

/// This process's own, and those that hold it.
std::vector<ControlGroup> control_groups(const std::string& controller) {
  std::vector<ControlGroup> found;
  std::ifstream groups("/proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. Version 2 names no controller.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() != 3) continue;
    const bool is_old = !fields[1].empty();
    if (is_old && std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      found.push_back({"/sys/fs/cgroup/" + (is_old ? controller : "") + group.string(), is_old});
      if (!group.has_relative_path()) break;
    }
  }
  return found;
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

/// Empty while the process is inside `exec`.
std::string command_line(int64_t pid) { return first_line(fmt::format("/proc/{}/cmdline", pid)); }

/// Between `fork` and the end of `exec`, a child still has its parent's signal handlers.
bool runs_own_program(int64_t pid, int64_t parent) {
  const std::string own = command_line(pid);
  return !own.empty() && own != command_line(parent);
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

std::optional<int64_t> cpu_quota() {
  std::optional<int64_t> least;
  for (const auto& [folder, is_old] : control_groups("cpu")) {
    const auto limits = split(is_old ? first_line(folder + "/cpu.cfs_quota_us") + " " +
                                           first_line(folder + "/cpu.cfs_period_us")
                                     : first_line(folder + "/cpu.max"),
                              ' ');
    const int64_t quota = parse_integer(limits.front()).value_or(0);
    const int64_t period = parse_integer(limits.back()).value_or(0);
    if (quota > 0 && period > 0) least = std::min(quota / period, least.value_or(INT64_MAX));
  }
  return least;
}

int64_t memory_room() {
  int64_t room = 1024 * figure_in("/proc/meminfo", "MemAvailable:");
  for (const auto& [folder, is_old] : control_groups("memory")) {
    const auto limit =
        parse_integer(first_line(folder + (is_old ? "/memory.limit_in_bytes" : "/memory.max")));
    if (!limit) continue;
    // The rest of its usage is the page cache, which gives way.
    const std::string usage = folder + "/memory.stat";
    room = std::min(room, *limit - figure_in(usage, is_old ? "total_rss" : "anon") -
                              figure_in(usage, is_old ? "total_shmem" : "shmem"));
  }
  return room;
}

// getrusage would also count the process that started this one.
int64_t peak_resident_bytes() { return 1024 * figure_in("/proc/self/status", "VmHWM:"); }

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

std::vector<int> children_that_catch(int parent, int signal) {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const int64_t pid = parse_integer(entry.path().filename().string()).value_or(0);
    if (pid <= 0 || status_of(pid).parent != std::to_string(parent)) continue;
    if (!runs_own_program(pid, parent)) continue;
    if (first_line(fmt::format("/proc/{}/comm", pid)) == "hydra_pmi_proxy") {
      std::ranges::copy(children_that_catch(static_cast<int>(pid), signal),
                        std::back_inserter(found));
    } else if (catches(pid, signal)) {
      found.push_back(static_cast<int>(pid));
    }
  }
  return found;
}

}  // namespace stint
