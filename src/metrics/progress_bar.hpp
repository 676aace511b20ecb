#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "io/descriptor.hpp"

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
  /// `done` goes from 0 to 1. It is unknown if only early stopping ends the run.
  void draw(std::optional<double> done, std::optional<double> seconds_left,
            const std::string& figures);

 private:
  Descriptor terminal_;
  Stopwatch since_drawn_;
};

}  // namespace stint
