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

/// Drops everything but errors from now on.
void silence();

/// Prints on whichever rank calls it.
void write(Level level, std::string_view message);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  if (rank() == 0) write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  if (rank() == 0) write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace stint::log
