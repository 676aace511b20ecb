#pragma once

#include <optional>
#include <string>

#include "stint/base/clock.hpp"
#include "stint/io/descriptor.hpp"

namespace stint {

/// One line at the foot of a terminal. The log's lines scroll by above it.
class ProgressBar {
 public:
  /// Only rank 0 shows one, and only if it is `wanted` and there is a terminal.
  explicit ProgressBar(bool wanted);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  bool is_shown() const { return terminal_.valid(); }
  /// Whether it is time to `draw` again.
  bool is_due() const;
  /// `done` goes from 0 to 1. It is unknown if nothing but patience ends the work.
  void draw(std::optional<double> done, std::optional<double> seconds_left,
            const std::string& figures);

 private:
  Descriptor terminal_;
  Stopwatch since_drawn_;
};

/// The line, cut to leave the last column free.
std::string progress_line(std::optional<double> done, std::optional<double> seconds_left,
                          const std::string& figures, int columns, bool coloured);

}  // namespace stint
