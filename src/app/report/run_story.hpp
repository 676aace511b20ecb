#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <vector>

#include "app/jobs/run_status.hpp"
#include "app/report/curve.hpp"

namespace stint {

/// One launch, in Unix times and seconds.
struct LaunchStory {
  double began = 0;
  /// When it had started up.
  double ready = 0;
  /// For one that was killed, its last sign of life.
  double ended = 0;
  int64_t ranks = 0;
  int64_t first_step = 0;
  /// Where the next one took over.
  int64_t last_step = 0;
  /// Training and validation that no later launch had to repeat.
  double kept = 0;
  /// A `stop` record's reason, "killed" or "running".
  std::string ending = "killed";

  /// Seconds of work that were lost because the launch ended without saving.
  double lost() const;
};

/// All that a report says of one run.
struct RunStory {
  RunStatus status;
  std::string name;
  Json settings = Json::object();
  /// `loss`, `perplexity`, `lr` and the speeds by step, and each epoch's `train_` and `val_`
  /// fields.
  std::map<std::string, Curve> curves;
  std::vector<LaunchStory> launches;
  /// Seconds by activity, over all `timing` records.
  std::map<std::string, double> time_spent;
};

/// The best run comes first. Memory does not grow with the steps.
std::vector<RunStory> read_stories(FileSystem& files, const std::vector<Path>& runs);

/// One HTML page that needs no other file. There must be a story.
std::string report_page(const std::vector<RunStory>& stories);

/// Whether the text starts as such a page does.
bool is_report_page(std::string_view text);

}  // namespace stint
