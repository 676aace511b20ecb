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

/// A figure of values by step, or nothing if no line has a point.
Html line_chart(const std::string& title, const std::vector<ChartLine>& lines);

/// A figure with a row of launches for each run, on one clock.
Html timeline(std::span<const RunStory> stories);

}  // namespace stint
