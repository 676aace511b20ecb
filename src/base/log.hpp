#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

/// Timestamped lines on standard output, and problems on standard error. Thread-safe.
namespace stint::log {

enum class Level { kInfo, kWarning, kError };

/// Names this process in its lines. `info` and `warn` print on rank 0 only.
void set_rank(int rank);
int rank();

/// Drops the lines of this level and below from now on.
void silence(Level level = Level::kWarning);

/// Shows a line on a terminal, in place of the last. The next line of the log erases it. Returns
/// false if it is too soon after such a line, which may still be on its way through a launcher.
bool show_status(int terminal, std::string_view line);
/// Erases the status line, and stops showing one.
void end_status();
bool has_status();

/// Gives all text to `sink` instead of the standard streams, or with null no longer. Any thread may
/// call it. `show_status` then takes any terminal.
void redirect(void (*sink)(std::string_view text, bool is_problem));
bool is_redirected();

/// Prints on whichever rank calls it.
void write(Level level, std::string_view message);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  if (rank() == 0) write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

/// Like `info`, but prints nothing while a status line is shown.
template <typename... Args>
void routine(fmt::format_string<Args...> format, Args&&... args) {
  if (!has_status()) info(format, std::forward<Args>(args)...);
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  if (rank() == 0) write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace stint::log
