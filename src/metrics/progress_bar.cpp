#include "metrics/progress_bar.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "comm/world.hpp"
#include "io/process_table.hpp"

namespace stint {
namespace {

/// The terminal on which a person reads this process's output, or an invalid descriptor. Writes to
/// it never wait.
///
/// mpirun, and `srun --unbuffered`, give each rank a terminal of their own wherever their output
/// goes, so under a launcher it is the launcher's output that counts.
Descriptor open_terminal(bool under_launcher) {
  if (log::is_redirected()) return Descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (::isatty(STDOUT_FILENO) == 0 || environment("TERM").value_or("dumb") == "dumb")
    return Descriptor();
  const int writer = under_launcher && !environment("SLURM_PTY_PORT")
                         ? nearest_ancestor({"mpirun", "mpiexec", "prterun", "orterun"})
                         : ::getpid();
  const std::string path = fmt::format("/proc/{}/fd/1", writer);
  std::error_code unknown;
  if (!std::filesystem::is_character_file(path, unknown)) return Descriptor();
  Descriptor output(::open(path.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  return ::isatty(output.get()) != 0 ? std::move(output) : Descriptor();
}

/// 80 if the terminal does not say.
int terminal_columns(const Descriptor& terminal) {
  winsize size{};
  return ::ioctl(terminal.get(), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// The line, cut to leave the last column free.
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

}  // namespace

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

}  // namespace stint
