#include "base/json.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr int kMaxDepth = 32;

/// Copying and printing a value recurse, though parsing does not. The parser's callback is of no
/// use here: with one, a list of objects takes quadratic time.
void check_depth(const Json& value, int depth) {
  if (!value.is_structured()) return;
  if (depth == kMaxDepth) throw Error(fmt::format("JSON nests deeper than {} levels", kMaxDepth));
  for (const Json& item : value) check_depth(item, depth + 1);
}

}  // namespace

Json parse_json(std::string_view text) {
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) throw Error("not valid JSON");
  check_depth(value, 0);
  return value;
}

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

int64_t count_from_json(const Json& value) {
  if (!value.is_number_integer() || value.get<int64_t>() < 0) {
    throw Error(fmt::format("expected a count, found {:.40}", json_text(value)));
  }
  return value.get<int64_t>();
}

Json real_to_json(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
}

double real_from_json(const Json& value) {
  return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
}

}  // namespace stint
