#include "checkpoint/position.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace stint {

std::string Position::name() const {
  const bool validating = stage == Stage::kValidating || stage == Stage::kEndValidating;
  return fmt::format("step-{:09}{}{}", step, stage > Stage::kReady ? "-end" : "",
                     validating ? fmt::format("-val-{:06}", round) : "");
}

std::optional<Position> Position::parse(std::string_view name) {
  const auto parts = split(name, '-');
  if (parts.size() < 2) return std::nullopt;
  Position position{.step = parse_integer(parts[1]).value_or(0)};
  if (parts.size() == 3) position.stage = Stage::kEnd;
  if (parts.size() > 3) {
    position.stage = parts.size() == 4 ? Stage::kValidating : Stage::kEndValidating;
    position.round = parse_integer(parts.back()).value_or(0);
  }
  return position.name() == name ? std::optional(position) : std::nullopt;
}

}  // namespace stint
