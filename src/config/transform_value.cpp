#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "stint/base/error.hpp"
#include "stint/config/options.hpp"
#include "stint/transform/transform_list.hpp"
#include "value_types.hpp"

namespace stint::values {
namespace {

std::string argument_text(const Json& value, bool is_size) {
  if (!value.is_array()) return value.is_null() ? "" : setting_text(value);
  std::vector<std::string> numbers;
  for (const Json& number : value) numbers.push_back(setting_text(number));
  return fmt::format("{}", fmt::join(numbers, is_size ? "x" : "/"));
}

/// From `NAME: VALUE`, `NAME: [VALUES]` or `NAME: {PARAMETER: VALUE}`.
std::string transform_text(const std::string& name, const Json& value) {
  const std::vector<std::string> parameters = parameters_of(name);
  const bool has_size = !parameters.empty() && parameters.front() == "size";
  Json arguments = value.is_array() && !has_size ? value : Json::array({value});
  if (value.is_null() || value.is_object()) arguments = Json::array();
  if (value.is_object()) {
    for (const auto& item : value.items()) {
      const auto place = std::ranges::find(parameters, item.key());
      if (place == parameters.end()) {
        throw InputError(fmt::format("gives {} the unknown '{}'. It takes: {}", name, item.key(),
                                     fmt::join(parameters, ", ")));
      }
      arguments[place - parameters.begin()] = item.value();
    }
  }
  std::string text = name;
  for (size_t i = 0; i < arguments.size(); ++i)
    text += ":" + argument_text(arguments[i], has_size && i == 0);
  return text;
}

std::string list_text(const Json& value) {
  if (!value.is_structured()) return setting_text(value);
  std::string text;
  for (const auto& item : value.items()) {
    text += value.is_array() ? list_text(item.value()) : transform_text(item.key(), item.value());
    text += ',';
  }
  return text;
}

}  // namespace

Type<std::string> transforms() {
  return {"LIST",
          [](const Json& value, const Path&) {
            return transforms_text(parse_transforms(list_text(value)));
          },
          [](const std::string& text) { return text.empty() ? Json() : Json(text); }};
}

}  // namespace stint::values
