#include "metrics/launch_history.hpp"

#include "metrics/metrics_log.hpp"

namespace stint {

LaunchHistory LaunchHistory::read(FileSystem& files, const Path& run_directory) {
  LaunchHistory history;
  if (!files.exists(run_directory / kMetricsFile)) return history;
  double began = 0;
  for_each_record(*files.open(run_directory / kMetricsFile), [&](const Json& record,
                                                                 std::string_view) {
    const auto event = field_of<std::string>(record, "event");
    if (event == "start") {
      if (history.launches++ == 0)
        history.inherited_seconds = field_of<double>(record, "training_seconds");
      history.ranks = field_of<int64_t>(record, "ranks");
      history.job_id = field_of<std::string>(record, "job_id");
      history.on_gpus = field_of<std::string>(record, "device") == "cuda";
      history.stop.reset();
      began = field_of<double>(record, "allocated_since");
      const Json predecessor = record.value("predecessor", Json());
      history.note_alive(field_of<double>(predecessor, "allocated_since"),
                         field_of<double>(predecessor, "time"));
    } else if (event == "stop") {
      ++history.stops;
      history.stop = {field_of<std::string>(record, "reason"),
                      field_of<std::string>(record, "detail"), field_of<int>(record, "exit_code")};
    } else if (event == "epoch" && !record.contains("partial")) {
      history.epoch = field_of<int64_t>(record, "epoch");
    }
    history.has_saved |= event == "checkpoint";
    if (event != "checkpoint") history.step = field_of<int64_t>(record, "step");
    history.note_alive(began, field_of<double>(record, "time"));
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
