#include "base/json.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <functional>
#include <unordered_set>

#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kMaxDepth = 32;

/// The library's own builder searches all keys of an object for each new one.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Json& result() { return open_.front().items.front(); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(unescape_bytes(std::move(value))); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool key(std::string& name) override {
    open_.back().keys.push_back(unescape_bytes(std::move(name)));
    return true;
  }

  bool end_array() override { return close(std::move(open_.back().items)); }

  bool end_object() override {
    constexpr size_t kFewKeys = 32;
    auto& [keys, items] = open_.back();
    Json object = Json::object();
    object.get_ref<Json::object_t&>().reserve(keys.size());
    std::unordered_set<std::string_view> seen;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (keys.size() > kFewKeys && seen.insert(keys[i]).second) {
        append_field(object, keys[i], std::move(items[i]));
      } else {
        object[keys[i]] = std::move(items[i]);
      }
    }
    return close(std::move(object));
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    Json::array_t items;
  };

  bool add(Json value) {
    open_.back().items.push_back(std::move(value));
    return true;
  }

  /// Copying and printing a value recurse.
  bool open() {
    if (open_.size() > kMaxDepth)
      throw Error(fmt::format("JSON nests deeper than {} levels", kMaxDepth));
    open_.emplace_back();
    return true;
  }

  bool close(Json value) {
    open_.pop_back();
    return add(std::move(value));
  }

  std::vector<Level> open_ = std::vector<Level>(1);
};

/// How the UTF-8 of U+F0000 to U+F0FFF begins.
constexpr std::string_view kEscapeStart = "\xF3\xB0";

/// Applies `change` to every string and key.
Json with_strings(const Json& value, const std::function<std::string(const std::string&)>& change) {
  if (value.is_string()) return change(value.get_ref<const std::string&>());
  if (!value.is_structured()) return value;
  Json result(value.type());
  for (const auto& item : value.items()) {
    if (value.is_array()) {
      result.push_back(with_strings(item.value(), change));
    } else {
      result[change(item.key())] = with_strings(item.value(), change);
    }
  }
  return result;
}

}  // namespace

std::string escape_bytes(const std::string& text) {
  if (!failure_of([&] { return Json(text).dump(); })) return text;
  std::string escaped;
  for (const unsigned char byte : text) {
    if (byte >= 0x80)
      escaped.append(kEscapeStart).push_back(static_cast<char>(0x80U | (byte >> 6U)));
    escaped += static_cast<char>(byte >= 0x80 ? byte & 0xBFU : byte);
  }
  return escaped;
}

std::string unescape_bytes(std::string text) {
  for (size_t at = text.find(kEscapeStart); at != std::string::npos && at + 3 < text.size();
       at = text.find(kEscapeStart, at + 1)) {
    if (text[at + 2] != '\x82' && text[at + 2] != '\x83') continue;
    text.replace(at, 4, 1, static_cast<char>(text[at + 3] | (text[at + 2] == '\x83' ? 0x40 : 0)));
  }
  return text;
}

std::string with_quoted_specials(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string && c == '\\') {
      result += text.substr(i++, 2);
      continue;
    }
    in_string ^= c == '"';
    if (in_string || (c != 'N' && c != 'I' && text.compare(i, 2, "-I") != 0)) {
      result += c;
      continue;
    }
    const size_t end = std::min(text.find_first_of(",]} \n", i), text.size());
    result += fmt::format("\"{}\"", text.substr(i, end - i));
    i = end - 1;
  }
  return result;
}

Json parse_json(std::string_view text) {
  Builder builder;
  if (!Json::sax_parse(text, &builder)) throw Error("not valid JSON");
  return std::move(builder.result());
}

void append_field(Json& object, std::string key, Json value) {
  auto& fields = object.get_ref<Json::object_t&>();
  fields.emplace_back(std::move(key), std::move(value));
}

std::string json_text(const Json& value, int indent) {
  try {
    return value.dump(indent);
  } catch (const Json::type_error&) {
    return with_strings(value, escape_bytes).dump(indent);
  }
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
