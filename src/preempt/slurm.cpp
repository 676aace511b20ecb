#include "preempt/slurm.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "io/subprocess.hpp"

namespace stint {
namespace {

/// Slurm writes 0 or a word for a time that it does not know.
std::optional<double> time_from(std::string_view text) {
  const auto time = parse_real(text);
  return time > 0 ? time : std::nullopt;
}

void ask_for_times(SlurmJob& job) {
  const auto lines = ask_squeue({"--jobs", job.id, "--format", "%S %e"}, 10);
  if (!lines || lines->empty()) return;
  const auto times = split(lines->front(), ' ');
  if (times.size() != 2) return;
  job.start_time = time_from(times[0]);
  if (job.end_time <= unix_time()) job.end_time = time_from(times[1]);
}

}  // namespace

std::optional<std::vector<std::string>> ask_squeue(std::vector<std::string> arguments,
                                                   double timeout) {
  ProgramOptions options{.timeout = timeout, .hide_errors = true};
  std::erase_if(options.environment, [](const std::string& entry) {
    return entry.starts_with("SQUEUE_") || entry.starts_with("SLURM_TIME_FORMAT=");
  });
  options.environment.emplace_back("SLURM_TIME_FORMAT=%s");
  // With --all, hidden partitions show too.
  arguments.insert(arguments.begin(), {"squeue", "--noheader", "--all"});
  const auto answer = run_program(arguments, options);
  if (!answer || answer->code != 0) return std::nullopt;
  std::vector<std::string> lines = split(answer->output, '\n');
  std::erase(lines, "");
  return lines;
}

std::string own_job_id() {
  const auto array = environment_integer("SLURM_ARRAY_JOB_ID");
  const auto task = environment_integer("SLURM_ARRAY_TASK_ID");
  if (array && task) return fmt::format("{}_{}", *array, *task);
  const auto job = environment_integer("SLURM_JOB_ID");
  return job ? std::to_string(*job) : "";
}

SlurmJob SlurmJob::detect() {
  SlurmJob job{own_job_id(), time_from(environment("SLURM_JOB_START_TIME").value_or("")),
               time_from(environment("SLURM_JOB_END_TIME").value_or(""))};
  // An end that has passed was moved since, or was inherited from the job that submitted this one.
  if (!job.id.empty() && (!job.start_time || job.end_time <= unix_time())) ask_for_times(job);
  return job;
}

std::optional<double> SlurmJob::usable_seconds(double now) const {
  constexpr double kLongestMargin = 60;
  if (!end_time) return std::nullopt;
  const double left = std::max(0.0, *end_time - now);
  return left - std::min(left / 5, kLongestMargin);
}

}  // namespace stint
