#include "app/report/charts.hpp"

#include <algorithm>

#include "app/report/axis.hpp"
#include "base/range.hpp"
#include "base/text.hpp"

namespace stint {
namespace {

struct Frame {
  double left;
  double right;
  double top;
  double bottom;
};

constexpr Frame kFrame{56, 408, 8, 200};

Html x_grid(const Axis& axis, const Frame& frame, std::string_view title) {
  Html grid;
  for (const double tick : axis.ticks()) {
    grid += html(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text class="x" x="{0:.1f}" y="{3}">{4}</text>)",
        axis(tick), frame.top, frame.bottom, frame.bottom + 16, axis.label(tick));
  }
  return html(R"({}<text class="x" x="{}" y="{}">{}</text>)", grid, (frame.left + frame.right) / 2,
              frame.bottom + 33, title);
}

Html y_grid(const Axis& axis, const Frame& frame) {
  Html grid;
  for (const double tick : axis.ticks()) {
    grid += html(
        R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text class="y" x="{3}" y="{0:.1f}">{4}</text>)",
        axis(tick), frame.left, frame.right, frame.left - 6, axis.label(tick));
  }
  return grid;
}

/// The script reads the true values from `data-values`.
Html polyline(const ChartLine& line, const Axis& x, const Axis& y, double top) {
  constexpr size_t kMostDots = 30;
  const std::vector<CurvePoint> points = line.curve->points();
  std::string places;
  std::string values;
  Html dots;
  for (const CurvePoint& point : points) {
    const double height = y(std::min(point.y, top));
    places += fmt::format("{:.1f},{:.1f} ", x(point.x), height);
    values += fmt::format("{:.0f},{:.5g} ", point.x, point.y);
    if (points.size() <= kMostDots)
      dots += html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2"/>)", x(point.x), height);
  }
  return html(R"(<g class="c{}"><polyline points="{}" data-values="{}" data-name="{}"/>{}</g>)",
              line.colour, trim(places), trim(values), line.name, dots);
}

/// Of the runs' greatest values, the greatest that is in scale with the least. So a run that has
/// diverged does not flatten the others.
double top_of_scale(std::vector<double> peaks) {
  constexpr double kMostTimes = 5;
  std::ranges::sort(peaks);
  if (peaks.front() <= 0) return peaks.back();
  return *std::prev(std::ranges::upper_bound(peaks, kMostTimes * peaks.front()));
}

Html figure(const std::string& title, const std::string& note, const char* kind,
            const Html& drawn) {
  return html(
      R"(<figure><figcaption>{0} <small>{1}</small></figcaption>)"
      R"(<svg class="{2}" viewBox="0 0 424 238" role="img" aria-label="{0}">{3}</svg></figure>)",
      title, note, kind, drawn);
}

std::string scale_note(const Axis& axis, bool is_cut) {
  const char* cut =
      axis.is_logarithmic() ? "log scale, higher values at the top" : "higher values at the top";
  return is_cut ? cut : (axis.is_logarithmic() ? "log scale" : "");
}

Html launch_bar(const LaunchStory& launch, const Axis& x, double origin, double top) {
  constexpr double kHeight = 20;
  const auto block = [&](const char* kind, double from, double to) {
    return to > from ? html(R"(<rect class="{}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"/>)",
                            kind, x(from - origin), top,
                            std::max(0.5, x(to - origin) - x(from - origin)), kHeight)
                     : Html();
  };
  const double kept_until = std::min(launch.ended, launch.ready + launch.kept);
  Html bar = block("idle", launch.began, launch.ended);
  bar += block("kept", launch.ready, kept_until);
  bar += block("lost", kept_until, kept_until + launch.lost());
  if (const double room = x(kept_until - origin) - x(launch.ready - origin); room > 12) {
    bar += html(R"(<text class="ranks" x="{:.1f}" y="{}">{}</text>)",
                x(launch.ready - origin) + (room / 2), top + 14,
                room > 54 ? counted(launch.ranks, "rank") : std::to_string(launch.ranks));
  }
  if (launch.ending != "finished" && launch.ending != "running") {
    bar += html(R"(<path class="{}" d="M{:.1f} {}l-4-7h8z"/>)",
                launch.lost() > 0 || launch.ending == "killed" ? "lost" : "warned",
                x(launch.ended - origin), top);
  }
  return html(R"(<g data-tip="{}, steps {} to {}: {}&#10;start-up {}, kept {}, lost {}">{}</g>)",
              counted(launch.ranks, "rank"), launch.first_step, launch.last_step, launch.ending,
              rounded_duration_text(launch.ready - launch.began),
              rounded_duration_text(launch.kept), rounded_duration_text(launch.lost()), bar);
}

}  // namespace

Html line_chart(const std::string& title, const std::vector<ChartLine>& lines, bool may_diverge) {
  std::vector<CurvePoint> all;
  std::vector<double> peaks;
  int64_t stride = 1;
  for (const ChartLine& line : lines) {
    const std::vector<CurvePoint> points = line.curve->points();
    all.insert(all.end(), points.begin(), points.end());
    if (!points.empty()) peaks.push_back(std::ranges::max(points, {}, &CurvePoint::y).y);
    stride = std::max(stride, line.curve->stride());
  }
  if (all.empty()) return {};
  const auto [lowest, highest] = std::ranges::minmax(all, {}, &CurvePoint::y);
  const Axis x(0, std::max(7.0, std::ranges::max(all, {}, &CurvePoint::x).x), kFrame.left,
               kFrame.right, Axis::Kind::kExact);
  const double top = may_diverge ? top_of_scale(peaks) : highest.y;
  const Axis y(lowest.y, top, kFrame.bottom, kFrame.top, Axis::Kind::kRoomy);
  Html drawn = x_grid(x, kFrame, "step");
  drawn += y_grid(y, kFrame);
  // The best run comes first, and lies on top.
  for (const ChartLine& line : std::views::reverse(lines)) drawn += polyline(line, x, y, top);
  std::string note = scale_note(y, top < highest.y);
  if (stride > 1)
    note += fmt::format("{}means of up to {} records", note.empty() ? "" : ", ", stride);
  return figure(title, note, "chart", drawn);
}

Html setting_chart(const std::string& title, const std::string& setting,
                   const std::vector<ChartDot>& dots, bool may_diverge) {
  constexpr int64_t kMostLabels = 8;
  if (dots.empty()) return {};
  std::vector<std::string> columns;
  std::vector<double> values;
  for (const ChartDot& dot : dots) {
    if (std::ranges::count(columns, dot.setting) == 0) columns.push_back(dot.setting);
    values.push_back(dot.value);
  }
  std::ranges::sort(columns, [](const std::string& a, const std::string& b) {
    return parse_real(a) != parse_real(b) ? parse_real(a) < parse_real(b) : natural_less(a, b);
  });
  const auto [lowest, highest] = std::ranges::minmax(values);
  const double top = may_diverge ? top_of_scale(values) : highest;
  const Axis x(-0.5, static_cast<double>(columns.size()) - 0.5, kFrame.left, kFrame.right,
               Axis::Kind::kExact);
  const Axis y(lowest, top, kFrame.bottom, kFrame.top, Axis::Kind::kRoomy);
  Html drawn = y_grid(y, kFrame);
  const int64_t stride = divide_up(std::ssize(columns), kMostLabels);
  for (int64_t i = 0; i < std::ssize(columns); i += stride)
    drawn += html(R"(<text class="x" x="{:.1f}" y="{}">{}</text>)", x(static_cast<double>(i)),
                  kFrame.bottom + 16, fmt::format("{:.12}", columns[i]));
  drawn += html(R"(<text class="x" x="{}" y="{}">{}</text>)", (kFrame.left + kFrame.right) / 2,
                kFrame.bottom + 33, setting);
  for (const ChartDot& dot : std::views::reverse(dots)) {
    const auto column = std::ranges::find(columns, dot.setting) - columns.begin();
    drawn += html(R"(<circle class="c{}" cx="{:.1f}" cy="{:.1f}" r="4" data-tip="{}: {}"/>)",
                  dot.colour, x(static_cast<double>(column)), y(std::min(dot.value, top)), dot.name,
                  metric_text(dot.value));
  }
  return figure(title, scale_note(y, top < highest), "dots", drawn);
}

Html timeline(std::span<const RunStory> stories) {
  constexpr double kRow = 34;
  constexpr size_t kLongestName = 30;
  std::vector<double> times;
  for (const RunStory& story : stories) {
    for (const LaunchStory& launch : story.launches)
      times.insert(times.end(), {launch.began, launch.ended});
  }
  if (times.empty()) return {};
  const auto [origin, end] = std::ranges::minmax(times);
  const Frame frame{stories.size() > 1 ? 210.0 : 16.0, 1280, 0,
                    (kRow * static_cast<double>(stories.size())) + 4};
  const Axis x(0, end - origin, frame.left, frame.right, Axis::Kind::kTime);
  Html drawn = x_grid(x, frame, "time since the first launch");
  double top = 10;
  for (const RunStory& story : stories) {
    if (stories.size() > 1) {
      drawn += html(R"(<text class="y" x="{}" y="{}" data-tip="{}">{}</text>)", frame.left - 10,
                    top + 10, story.name,
                    fmt::format("{:.{}}{}", story.name, kLongestName,
                                story.name.size() > kLongestName ? "…" : ""));
    }
    for (const LaunchStory& launch : story.launches) drawn += launch_bar(launch, x, origin, top);
    top += kRow;
  }
  return html(
      R"(<figure><figcaption>Launches <small><i class="kept"></i>kept work <i class="lost"></i>lost work )"
      R"(<i class="idle"></i>start-up and stopping <b class="warned">▼</b> stopped and saved )"
      R"(<b class="lost">▼</b> killed or failed</small></figcaption>)"
      R"(<svg viewBox="0 0 1300 {}" role="img" aria-label="Launches">{}</svg></figure>)",
      frame.bottom + 38, drawn);
}

}  // namespace stint
