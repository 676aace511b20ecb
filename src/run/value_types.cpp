#include "run/value_types.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/text.hpp"
#include "io/file_system.hpp"
#include "run/options.hpp"
#include "run/yaml.hpp"
#include "sources/program_sources.hpp"
#include "sources/transform/transform_list.hpp"
#include "stint/base/error.hpp"
#include "train/backend.hpp"

namespace stint::values {
namespace {

[[noreturn]] void refuse(const std::string& expected, const Json& value) {
  throw InputError(fmt::format("must be {}, not '{:.200}'", expected, setting_text(value)));
}

/// A type whose value is one piece of text. `parse` returns nothing for text that will not do.
template <typename T, typename Parse>
Type<T> scalar(std::string placeholder, const std::string& expected, const Parse& parse) {
  return {std::move(placeholder), [=](const Json& value, const Path&) -> T {
            const std::optional<T> parsed =
                value.is_structured() ? std::nullopt : parse(setting_text(value));
            if (!parsed) refuse(expected, value);
            return *parsed;
          }};
}

template <typename T, typename Accept>
std::optional<T> only_if(std::optional<T> value, Accept accept) {
  return value && accept(*value) ? value : std::nullopt;
}

Type<double> number(const std::string& expected, bool (*accept)(double)) {
  return scalar<double>("X", expected,
                        [=](const std::string& text) { return only_if(parse_real(text), accept); });
}

/// A YAML list, or text with commas.
Json items_of(const Json& value) {
  return value.is_string() ? Json(split(value.get<std::string>(), ',')) : value;
}

/// Symlinks stay as the user wrote them, except where a `..` has to be followed.
std::string absolute_path(const Path& path) {
  Path result;
  for (const Path& part : std::filesystem::absolute(path)) {
    if (part.empty() || part == ".") continue;
    result /= part;
    if (part == "..") refusal_of([&] { result = real_path(result); });
  }
  return result.string();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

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

Type<int64_t> integer(int64_t least, int64_t most) {
  const std::string bounds = most >= int64_t{1} << 53U ? fmt::format("of {} or more", least)
                                                       : fmt::format("from {} to {}", least, most);
  return scalar<int64_t>("N", "a whole number " + bounds, [=](const std::string& text) {
    return only_if(parse_integer(text), [&](int64_t n) { return n >= least && n <= most; });
  });
}

Type<double> any_number() {
  return number("a number", [](double x) { return std::abs(x) <= FLT_MAX; });
}

Type<double> non_negative() {
  return number("a number of 0 or more", [](double x) { return x >= 0; });
}

Type<double> positive() {
  return number("a number above 0", [](double x) { return x > 0; });
}

Type<double> fraction() {
  return number("at least 0 and below 1", [](double x) { return x >= 0 && x < 1; });
}

Type<std::array<double, 2>> fraction_pair() {
  return {"X,Y", [](const Json& value, const Path& base) {
            const Json items = items_of(value);
            if (!items.is_array() || items.size() != 2)
              refuse("two numbers, as in 0.9,0.999", value);
            return std::array{fraction().read(items[0], base), fraction().read(items[1], base)};
          }};
}

Type<std::vector<double>> weights() {
  return {"X,...",
          [](const Json& value, const Path& base) {
            std::vector<double> list;
            for (const Json& item : items_of(value))
              list.push_back(non_negative().read(item, base));
            if (std::ranges::none_of(list, [](double x) { return x > 0; }))
              refuse("weights of which one is above 0", value);
            return list;
          },
          [](const std::vector<double>& list) { return list.empty() ? Json() : Json(list); }};
}

Type<bool> on_or_off() {
  return scalar<bool>("", "true or false", [](const std::string& text) -> std::optional<bool> {
    const std::string word = lower_case(text);
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    return std::nullopt;
  });
}

Type<double> duration(double least_seconds) {
  auto type = scalar<double>(
      "TIME",
      fmt::format("a duration with its unit, such as 90s, 15m, 2.5h or 1-12:00:00, of {} or more",
                  duration_text(least_seconds)),
      [=](const std::string& text) {
        return only_if(parse_duration(text), [&](double x) { return x >= least_seconds; });
      });
  type.print = [](double seconds) { return Json(duration_text(seconds)); };
  return type;
}

Type<std::optional<double>> duration_or_auto() {
  return {"TIME",
          [](const Json& value, const Path& base) {
            return value == "auto" ? std::nullopt : std::optional(duration().read(value, base));
          },
          [](const std::optional<double>& seconds) {
            return Json(seconds ? duration_text(*seconds) : "auto");
          }};
}

Type<int64_t> size() {
  auto type = scalar<int64_t>("SIZE", "a size with its unit, such as 512M or 4G", parse_size);
  type.print = [](int64_t bytes) { return Json(size_text(bytes)); };
  return type;
}

Type<std::string> name() {
  auto type = scalar<std::string>("NAME", "a name", [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  });
  type.print = text_or_null;
  return type;
}

Type<std::vector<std::string>> names() {
  return {"NAME,...",
          [](const Json& value, const Path& base) {
            std::vector<std::string> list;
            if (value == "none") return list;
            for (const Json& item : items_of(value))
              list.emplace_back(trim(name().read(item, base)));
            return list;
          },
          [](const std::vector<std::string>& list) { return list.empty() ? Json() : Json(list); }};
}

Type<std::vector<std::string>> words() {
  return {"WORDS",
          [](const Json& value, const Path&) {
            std::vector<std::string> list;
            if (value.is_object()) refuse("a list of words", value);
            if (!value.is_array()) {
              list = split(setting_text(value), ' ');
              std::erase(list, "");
              return list;
            }
            for (const Json& item : value) {
              if (item.is_structured()) refuse("a list of words", value);
              list.push_back(setting_text(item));
            }
            return list;
          },
          names().print};
}

Type<std::string> choice(const std::vector<std::string>& choices) {
  return scalar<std::string>(
      fmt::format("{}", fmt::join(choices, "|")),
      fmt::format("{}{}", choices.size() > 1 ? "one of " : "", fmt::join(choices, ", ")),
      [=](const std::string& text) {
        return only_if(std::optional(lower_case(text)), [&](const std::string& word) {
          return std::ranges::find(choices, word) != choices.end();
        });
      });
}

Type<std::string> path(const std::string& placeholder) {
  return {placeholder,
          [](const Json& value, const Path& base) {
            if (value.is_structured() || setting_text(value).empty()) refuse("a path", value);
            return absolute_path(base / setting_text(value));
          },
          text_or_null};
}

Type<std::string> data_path() {
  Type<std::string> type = path("PATH");
  type.read = [read = type.read](const Json& value, const Path& base) {
    const bool is_name =
        value == kSyntheticPath || (value.is_string() && names_program_source(value));
    return is_name ? value.get<std::string>() : read(value, base);
  };
  return type;
}

Type<std::string> model() {
  // Without a back end the command runs no model, so any name will do. The back end may be loaded
  // after the table of options is made, so each read looks again.
  const auto names = [] {
    const std::optional<BackendSpec>& backend = registered_backend();
    return backend ? choice(backend->model_names()) : name();
  };
  Type<std::string> type = names();
  type.placeholder += "|FILE";
  type.read = [names](const Json& value, const Path& base) {
    if (value == kScriptModel) return std::string(kScriptModel);
    if (is_model_file(setting_text(value))) return path("").read(value, base);
    try {
      return names().read(value, base);
    } catch (const InputError& error) {
      throw InputError(fmt::format(
          "{}. A model of your own is a .pt2 or a TorchScript .pt file{}", error.what(),
          setting_text(value).ends_with(".pth")
              ? ". A .pth from `torch.save` has no graph: save the model with `torch.export.save`"
              : ""));
    }
  };
  return type;
}

Type<std::string> transforms() {
  return {"LIST",
          [](const Json& value, const Path&) {
            return transforms_text(parse_transforms(list_text(value)));
          },
          text_or_null};
}

Type<std::string> map_or_file() {
  return {"FILE",
          [](const Json& value, const Path& base) {
            if (value.is_object()) return json_text(value);
            try {
              return json_text(read_yaml_map(path("").read(value, base)));
            } catch (const InputError& error) {
              throw InputError(
                  fmt::format("must be a YAML map, or a file that holds one: {}", error.what()));
            }
          },
          [](const std::string& text) { return parse_json(text); }};
}

}  // namespace stint::values
