#include "preempt/launch_counter.hpp"

#include <fmt/format.h>

#include <random>

#include "base/text.hpp"
#include "preempt/slurm.hpp"

namespace stint {
namespace {

/// Each holds the furthest checkpoint's name and a count. The first may hold a verdict instead.
constexpr const char* kLaunchesFile = ".launches";
constexpr const char* kRequeuesFile = ".requeues";
/// A symlink whose target names the job. Of several ranks, only one can make it.
constexpr const char* kFailedJobLink = ".failed-job";
constexpr std::string_view kFailurePrefix = "failed: ";
constexpr std::string_view kQueued = "queued";

std::string furthest_name(FileSystem& files, const Path& run_directory) {
  const auto checkpoints = list_checkpoints(files, run_directory);
  return (checkpoints.empty() ? Position{} : checkpoints.front()).name();
}

/// Nothing if the run has saved since the file was written.
std::optional<int64_t> count_at(FileSystem& files, const Path& path, const std::string& furthest) {
  const auto fields = split(files.read_note(path), ' ');
  return fields.front() == furthest ? parse_integer(fields.back()) : std::nullopt;
}

std::string job_mark() { return "job-" + own_job_id() + "-"; }

}  // namespace

void count_launch(FileSystem& files, CheckpointStore& store, const Path& run_directory,
                  int64_t limit) {
  if (files.exists(run_directory / kFailedJobLink)) store.withdraw(kFailedJobLink);
  const std::string furthest = furthest_name(files, run_directory);
  const int64_t failed = count_at(files, run_directory / kLaunchesFile, furthest).value_or(0);
  if (failed >= limit) {
    const std::string reason = fmt::format("{} in a row crashed or hung without getting past {}",
                                           counted(failed, "launch"), furthest);
    store.publish(kLaunchesFile, std::string(kFailurePrefix) + reason);
    throw Error(
        fmt::format("giving up: {} (--max-failed-launches). Their logs should show why. Run "
                    "the command again for {} more",
                    reason, limit));
  }
  store.publish(kLaunchesFile, fmt::format("{} {}\n", furthest, failed + 1));
}

void clear_launch_count(CheckpointStore& store) {
  // It fails only if the directory was taken over or its disk failed. Either has been reported.
  failure_of([&] { store.withdraw(kLaunchesFile); });
}

bool launch_is_open(FileSystem& files, const Path& run_directory) {
  return Position::parse(split(files.read_note(run_directory / kLaunchesFile), ' ').front())
      .has_value();
}

bool count_requeue(FileSystem& files, const Path& run_directory, int64_t limit) {
  const std::string furthest = furthest_name(files, run_directory);
  const auto before = count_at(files, run_directory / kRequeuesFile, furthest);
  const bool saved = !before && furthest != Position{}.name();
  const int64_t failed = saved ? 0 : before.value_or(0) + 1;
  files.make_directories(run_directory);
  files.write_text(run_directory / kRequeuesFile, fmt::format("{} {}\n", furthest, failed));
  return failed < limit;
}

void clear_requeue_count(FileSystem& files, const Path& run_directory) {
  if (files.exists(run_directory / kRequeuesFile)) files.remove(run_directory / kRequeuesFile);
}

void record_failure(FileSystem& files, const Path& run_directory, const std::string& reason) {
  files.write_text(run_directory / kLaunchesFile, std::string(kFailurePrefix) + reason);
}

std::optional<std::string> recorded_failure(FileSystem& files, const Path& run_directory) {
  const std::string text = files.read_note(run_directory / kLaunchesFile);
  if (!text.starts_with(kFailurePrefix)) return std::nullopt;
  return text.substr(kFailurePrefix.size());
}

bool mark_job_as_failed(FileSystem& files, const Path& run_directory) {
  const Path link = run_directory / kFailedJobLink;
  const std::string own = fmt::format("{}{}", job_mark(), std::random_device()());
  if (!failure_of([&] { files.make_link(own, link); })) return true;
  bool is_first = true;
  failure_of([&] { is_first = !files.exists(link); });
  return is_first;
}

bool record_lasting_failure(FileSystem& files, const Path& run_directory,
                            const std::string& reason) {
  if (!mark_job_as_failed(files, run_directory)) return false;
  failure_of([&] { record_failure(files, run_directory, reason); });
  return true;
}

bool has_lasting_failure(FileSystem& files, const Path& run_directory) {
  return files.read_link(run_directory / kFailedJobLink)
      .value_or("")
      .native()
      .starts_with(job_mark());
}

void record_queued(FileSystem& files, const Path& run_directory) {
  files.write_text(run_directory / kLaunchesFile, kQueued);
}

bool is_queued(FileSystem& files, const Path& run_directory) {
  return files.read_note(run_directory / kLaunchesFile) == kQueued;
}

}  // namespace stint
