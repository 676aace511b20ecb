#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stint {

/// How far a run has come. It names a checkpoint, and orders checkpoints with no help from a clock.
struct Position {
  enum class Stage {
    /// In the validation that follows the step: `step-000001200-val-000003`.
    kValidating,
    /// Ready for the next step: `step-000001200`.
    kReady,
    /// The same two again, after a limit was lowered onto a step that was saved as `kReady`:
    /// `step-000001200-end-val-000003` and `step-000001200-end`.
    kEndValidating,
    kEnd,
  };

  int64_t step = 0;
  Stage stage = Stage::kReady;
  /// Rounds of validation done.
  int64_t round = 0;

  std::string name() const;
  /// Nothing unless `name` is exactly what `name()` gives for some position.
  static std::optional<Position> parse(std::string_view name);

  auto operator<=>(const Position&) const = default;
};

}  // namespace stint
