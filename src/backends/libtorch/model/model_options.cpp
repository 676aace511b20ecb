#include "stint/model/model_options.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : json_text(value);
}

[[noreturn]] void refuse(const std::string& key, const std::string& expected, const Json& value) {
  throw InputError(
      fmt::format("model-config: {} must be {}, not '{}'", key, expected, text_of(value)));
}

void note(std::string& object, const std::string& key, Json value) {
  Json fields = parse_json(object);
  fields[key] = std::move(value);
  object = json_text(fields);
}

}  // namespace

std::vector<int64_t> ModelOptions::widths(const std::string& key,
                                          const std::vector<int64_t>& fallback) {
  const Json value = parse_json(given_).value(key, Json(fallback));
  std::vector<int64_t> widths;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    const int64_t width = parse_integer(text_of(item)).value_or(0);
    if (width < 1 || width > kWidest) {
      refuse(key, fmt::format("a list of whole numbers from 1 to {}", kWidest), item);
    }
    widths.push_back(width);
  }
  note(read_, key, widths);
  return widths;
}

int64_t ModelOptions::count(const std::string& key, int64_t fallback, int64_t most) {
  const Json value = parse_json(given_).value(key, Json(fallback));
  const int64_t count = parse_integer(text_of(value)).value_or(0);
  if (count < 1 || count > most)
    refuse(key, fmt::format("a whole number from 1 to {}", most), value);
  note(read_, key, count);
  return count;
}

double ModelOptions::rate(const std::string& key, double fallback) {
  const Json value = parse_json(given_).value(key, Json(fallback));
  const double rate = parse_real(text_of(value)).value_or(-1);
  if (rate < 0 || rate >= 1) refuse(key, "at least 0 and below 1", value);
  note(read_, key, rate);
  return rate;
}

double ModelOptions::number(const std::string& key, double fallback) {
  const Json value = parse_json(given_).value(key, Json(fallback));
  const std::optional<double> number = parse_real(text_of(value));
  if (!number) refuse(key, "a number", value);
  note(read_, key, *number);
  return *number;
}

std::string ModelOptions::text(const std::string& key, const std::string& fallback) {
  const Json value = parse_json(given_).value(key, Json(fallback));
  if (value.is_structured()) refuse(key, "text", value);
  note(read_, key, text_of(value));
  return text_of(value);
}

std::string ModelOptions::resolved() const {
  const Json given = parse_json(given_);
  const Json read = parse_json(read_);
  std::vector<std::string> known;
  for (const auto& item : read.items()) known.push_back(item.key());
  for (const auto& item : given.items()) {
    if (read.contains(item.key())) continue;
    throw InputError(fmt::format(
        "model-config: unknown key '{}'. {}", item.key(),
        known.empty() ? "This model has no options"
                      : fmt::format("Did you mean '{}'?", nearest_name(item.key(), known))));
  }
  return read_;
}

}  // namespace stint
