#include "stint/metrics/progress_bar.hpp"

#include <algorithm>

#include "stint/base/environment.hpp"
#include "stint/base/log.hpp"
#include "stint/comm/world.hpp"
#include "stint/io/terminal.hpp"

namespace stint {

ProgressBar::ProgressBar(bool wanted) {
  if (wanted && log::rank() == 0) terminal_ = open_terminal(!Launcher::detect().name.empty());
}

ProgressBar::~ProgressBar() {
  if (is_shown()) log::end_status();
}

bool ProgressBar::is_due() const { return is_shown() && since_drawn_.seconds() >= 0.1; }

void ProgressBar::draw(std::optional<double> done, std::optional<double> seconds_left,
                       const std::string& figures) {
  if (log::show_status(terminal_.get(),
                       progress_line(done, seconds_left, figures, terminal_columns(terminal_),
                                     !environment("NO_COLOR")))) {
    since_drawn_.lap();
  }
}

std::string progress_line(std::optional<double> done, std::optional<double> seconds_left,
                          const std::string& figures, int columns, bool coloured) {
  constexpr int64_t kNarrowest = 5;
  constexpr int64_t kWidestBar = 40;
  const double share = std::clamp(done.value_or(0), 0.0, 1.0);
  std::string text = done ? fmt::format("{:3}%  ", static_cast<int>(100 * share)) : "";
  if (seconds_left) text += rounded_duration_text(*seconds_left) + " left  ";
  text += figures;
  // In steps, so that the bar does not twitch as the figures change.
  const int64_t width = std::min(kWidestBar, (columns - 4 - std::ssize(text)) / 5 * 5);
  if (!done || width < kNarrowest) return text.substr(0, std::max(0, columns - 1));
  const auto filled = static_cast<int64_t>(share * static_cast<double>(width));
  return fmt::format("[{}{}{}{}] {}", coloured ? "\033[32m" : "", std::string(filled, '#'),
                     coloured ? "\033[0m" : "", std::string(width - filled, '.'), text);
}

}  // namespace stint
