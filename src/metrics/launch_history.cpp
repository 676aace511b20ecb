#include "stint/metrics/launch_history.hpp"

#include <nlohmann/json.hpp>

#include "stint/metrics/metrics_log.hpp"

namespace stint {
namespace {

/// The file is the user's to edit, so a field of another type counts as missing.
template <typename T>
T field(const Json& record, const char* name) {
  const auto found = record.find(name);
  if (found == record.end()) return {};
  const bool fits = std::is_arithmetic_v<T> ? found->is_number() : found->is_string();
  return fits ? found->get<T>() : T{};
}

}  // namespace

LaunchHistory LaunchHistory::read(FileSystem& files, const Path& run_directory) {
  LaunchHistory history;
  if (!files.exists(run_directory / kMetricsFile)) return history;
  double began = 0;
  for_each_record(
      *files.open(run_directory / kMetricsFile), [&](const Json& record, std::string_view) {
        const auto event = field<std::string>(record, "event");
        if (event == "start") {
          if (history.launches++ == 0)
            history.inherited_seconds = field<double>(record, "training_seconds");
          history.ranks = field<int64_t>(record, "ranks");
          history.job_id = field<std::string>(record, "job_id");
          history.stop.reset();
          began = field<double>(record, "allocated_since");
          const Json predecessor = record.value("predecessor", Json());
          history.note_alive(field<double>(predecessor, "allocated_since"),
                             field<double>(predecessor, "time"));
        } else if (event == "stop") {
          history.stop = {field<std::string>(record, "reason"),
                          field<std::string>(record, "detail"), field<int>(record, "exit_code")};
        } else if (event == "epoch" && !record.contains("partial")) {
          history.epoch = field<int64_t>(record, "epoch");
        }
        history.has_saved |= event == "checkpoint";
        if (event != "checkpoint") history.step = field<int64_t>(record, "step");
        history.note_alive(began, field<double>(record, "time"));
      });
  return history;
}

void LaunchHistory::note_alive(double began, double seen) {
  if (began > 0 && seen > began) allocations_[began] = std::max(allocations_[began], seen);
}

double LaunchHistory::allocated_seconds() const {
  double total = 0;
  for (const auto& [began, seen] : allocations_) total += seen - began;
  return total;
}

}  // namespace stint
