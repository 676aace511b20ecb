#pragma once

#include <optional>

#include "base/json.hpp"

namespace stint {

/// Where a launch is now, whatever it has saved or logged. It travels with the lock's heartbeat.
struct LiveProgress {
  int64_t step = 0;
  int64_t epoch = 0;
  int64_t tokens = 0;
  /// Of training and validation, over all launches.
  double seconds = 0;
  std::optional<double> loss = std::nullopt;
  /// From 0 to 1, towards the limit that is nearest in time.
  std::optional<double> done = std::nullopt;
  std::optional<double> seconds_left = std::nullopt;

  Json to_json() const;
  static LiveProgress from_json(const Json& fields);
};

}  // namespace stint
