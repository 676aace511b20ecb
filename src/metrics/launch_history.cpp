#include "metrics/launch_history.hpp"

#include "metrics/metrics_log.hpp"

namespace stint {

LaunchHistory LaunchHistory::read(FileSystem& files, const Path& run_directory) {
  LaunchHistory history;
  if (!files.exists(run_directory / kMetricsFile)) return history;
  double began = 0;
  const auto note = [&](const Json& record, std::string_view) {
    const auto event = field_of<std::string>(record, "event");
    if (event == "start") {
      if (history.launches++ == 0)
        history.inherited_seconds = field_of<double>(record, "training_seconds");
      history.ranks = field_of<int64_t>(record, "ranks");
      history.job_id = field_of<std::string>(record, "job_id");
      history.on_gpus = field_of<std::string>(record, "device") == "cuda";
      history.epoch_samples = field_of<int64_t>(record, "epoch_samples");
      history.stop.reset();
      for (const char* name : {"resumed_from", "resume"})
        history.resumed_from.insert(field_of<std::string>(record, name));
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
    history.note_results(event, record);
    if (event != "log" && record.contains("tokens")) history.note_tokens(record);
    history.has_saved |= event == "checkpoint";
    history.note_alive(began, field_of<double>(record, "time"));
  };
  // Of the steps, only the last ones tell anything.
  const auto file = files.open(run_directory / kMetricsFile);
  for_each_record(*file, note, file->size() - (1 << 20));
  return history;
}

void LaunchHistory::note_results(const std::string& event, const Json& record) {
  constexpr size_t kMostKept = 1000;
  const auto at = field_of<int64_t>(record, "step");
  // What a launch with other settings computed tells nothing, until a checkpoint has those.
  if (event == "start" || event == "checkpoint") has_unsaved_change_ = record.contains("changed");
  if (has_unsaved_change_ && event == "start") {
    lane_digests.clear();
    losses.clear();
  }
  if (event == "audit" && record.value("equal", Json()) == false && !differs_at) differs_at = at;
  if (has_unsaved_change_) return;
  if (event == "lane") lane_digests[at] = field_of<std::string>(record, "digest");
  if (event == "step" && record.value("loss", Json()).is_number()) losses[at] = record["loss"];
  if (lane_digests.size() > kMostKept) lane_digests.erase(lane_digests.begin());
  if (losses.size() > kMostKept) losses.erase(losses.begin());
}

void LaunchHistory::note_tokens(const Json& record) {
  const auto take = [&](const char* name, std::optional<double>& into) {
    if (record.value(name, Json()).is_number()) into = record[name].get<double>();
  };
  take("tokens_per_sec", tokens_per_sec);
  has_validated_perplexity_ |= record.contains("val_perplexity");
  take(has_validated_perplexity_ ? "val_perplexity" : "perplexity", perplexity);
  if (!perplexity) take("train_perplexity", perplexity);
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
