#include "stint/base/json.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr int kMaxDepth = 32;

/// Copying and printing a value recurse, so depth is bounded before anything is built.
void check_depth(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      throw Error(fmt::format("JSON nests deeper than {} levels", kMaxDepth));
    }
  }
}

}  // namespace

Json parse_json(std::string_view text) {
  check_depth(text);
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded()) throw Error("not valid JSON");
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
