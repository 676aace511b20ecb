#pragma once

#include "app/report/html.hpp"
#include "app/report/run_story.hpp"

namespace stint {

struct ChartLine {
  std::string name;
  /// Its place among the page's colours.
  size_t colour;
  const Curve* curve;
};

/// A figure of values by step, or nothing if no line has a point. With `may_diverge`, values that
/// are far above those of the other lines are drawn at the top.
Html line_chart(const std::string& title, const std::vector<ChartLine>& lines, bool may_diverge);

/// One run's result, and its value of one setting.
struct ChartDot {
  std::string name;
  size_t colour;
  std::string setting;
  double value;
};

Html setting_chart(const std::string& title, const std::string& setting,
                   const std::vector<ChartDot>& dots, bool may_diverge);

/// A figure with a row of launches for each run, on one clock.
Html timeline(std::span<const RunStory> stories);

}  // namespace stint
