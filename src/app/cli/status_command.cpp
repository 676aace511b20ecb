#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "app/cli/commands.hpp"
#include "app/jobs/run_status.hpp"
#include "base/text.hpp"
#include "io/table.hpp"
#include "preempt/signals.hpp"

namespace stint {
namespace {

std::string percent(std::optional<double> share) {
  return share ? fmt::format("{:.0f}%", 100 * *share) : "-";
}

Row row_of(const RunStatus& status) {
  std::string note =
      status.state == "finished" ? "" : status.reason.substr(0, status.reason.find_first_of(":\n"));
  if (status.loss) note = "loss " + metric_text(*status.loss);
  if (status.loss && status.seconds_left)
    note += fmt::format(", {} left", rounded_duration_text(*status.seconds_left));
  if (status.differs_at)
    note +=
        fmt::format("{}a resume differed at step {}", note.empty() ? "" : "; ", *status.differs_at);
  return {status.rank ? std::to_string(*status.rank) : "-",
          status.run_dir.string(),
          status.state,
          std::to_string(status.step),
          std::to_string(status.epoch),
          percent(status.progress),
          status.best_value
              ? fmt::format("{} {}", status.best_metric, metric_text(*status.best_value))
              : "-",
          std::to_string(status.restarts),
          status.job_id.empty() ? "-" : status.job_id,
          percent(status.goodput),
          note};
}

Row tokens_of(const RunStatus& status) {
  return {status.tokens ? rounded_count_text(static_cast<double>(*status.tokens)) : "-",
          status.tokens_per_sec ? rounded_count_text(*status.tokens_per_sec) : "-",
          status.perplexity ? fmt::format("{:.4g}", *status.perplexity) : "-"};
}

void print_statuses(const std::vector<RunStatus>& statuses) {
  std::vector<Row> rows{
      {"#", "RUN", "STATE", "STEP", "EPOCH", "DONE", "BEST", "RESTARTS", "JOB", "GOODPUT", "NOTE"}};
  for (const RunStatus& status : statuses) rows.push_back(row_of(status));
  if (std::ranges::any_of(statuses, [](const RunStatus& own) { return own.tokens.has_value(); })) {
    constexpr int64_t kAfterEpoch = 5;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Row more =
          i == 0 ? Row{"TOKENS", "TOKENS/S", "PERPLEXITY"} : tokens_of(statuses[i - 1]);
      rows[i].insert(rows[i].begin() + kAfterEpoch, more.begin(), more.end());
    }
  }
  print_table(rows);
}

}  // namespace

std::string status_help() {
  return R"(Usage: stint status [--json] DIR...

One line for each run directory, or for each run in a sweep's directory, the best first.
States are running, stopped, finished and failed. Goodput is the share of allocated time
that went into training that was kept. --json prints a list with more fields.
)";
}

int status_command(const Arguments& arguments) {
  restore_default_signals();
  FileSystem& files = posix_file_system();
  bool json = false;
  std::vector<Path> runs;
  for (const std::string& argument : arguments) {
    if (argument == "--json") {
      json = true;
    } else if (argument.starts_with('-')) {
      throw InputError(fmt::format("unknown flag {}. Did you mean --json?", argument));
    } else {
      for (const Path& run : find_runs(files, argument)) runs.push_back(run);
    }
  }
  if (runs.empty()) throw InputError("give a run's or a sweep's directory: stint status DIR...");
  const std::vector<RunStatus> statuses = read_statuses(files, runs);
  if (json) {
    Json list = Json::array();
    for (const RunStatus& status : statuses) list.push_back(status.to_json());
    fmt::print("{}\n", json_text(list, 2));
  } else {
    print_statuses(statuses);
  }
  return 0;
}

}  // namespace stint
