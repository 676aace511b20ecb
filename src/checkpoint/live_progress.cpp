#include "checkpoint/live_progress.hpp"

#include <nlohmann/json.hpp>

namespace stint {

Json LiveProgress::to_json() const {
  const auto number = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  return {step, epoch, tokens, seconds, number(loss), number(done), number(seconds_left)};
}

LiveProgress LiveProgress::from_json(const Json& fields) {
  const auto number = [&](size_t place) {
    return fields.at(place).is_number() ? std::optional<double>(fields[place]) : std::nullopt;
  };
  return {fields.at(0), fields.at(1), fields.at(2), fields.at(3), number(4), number(5), number(6)};
}

}  // namespace stint
