#include "run/yaml.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kMostBytes = size_t{1} << 20U;
constexpr int kMostLevels = 16;
/// Aliases can multiply a few lines into billions of values.
constexpr int kMostValues = 100'000;
constexpr size_t kMostKeys = 1000;

/// Reads from a stream, so that a pipe or a process substitution works too.
std::string read_limited(const Path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes + 1, '\0');
  if (file) file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) {
    if (is_passing(errno)) fail_with(errno, "read", path);
    throw Error(std::generic_category().message(errno));
  }
  text.resize(file.gcount());
  if (text.size() > kMostBytes) throw Error("it is over the limit of 1 MiB");
  return text;
}

/// What a file has been found to hold so far, with its aliases written out.
struct Size {
  int values = 0;
  size_t bytes = 0;
};

/// Counts the values before the library builds its tree, which takes a kilobyte for each.
class ValueCounter final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& /*mark*/) override { count(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override { count(); }
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override { count(); }
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {
    count();
  }
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    count();
  }
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    count();
  }
  void OnMapEnd() override {}

 private:
  void count() {
    if (++values_ > kMostValues) throw Error(fmt::format("it has over {} values", kMostValues));
  }

  int values_ = 0;
};

std::string text_of(const YAML::Node& scalar, Size& size) {
  size.bytes += scalar.Scalar().size();
  if (size.bytes > kMostBytes) throw Error("its aliases bring it over the limit of 1 MiB");
  return unescape_bytes(scalar.Scalar());
}

Json convert(const YAML::Node& node, int level, Size& size) {
  if (level > kMostLevels) throw Error(fmt::format("it nests deeper than {} levels", kMostLevels));
  if (++size.values > kMostValues) throw Error(fmt::format("it has over {} values", kMostValues));
  if (node.IsScalar()) return text_of(node, size);
  if (node.IsSequence()) {
    Json list = Json::array();
    for (const YAML::Node& item : node) list.push_back(convert(item, level + 1, size));
    return list;
  }
  if (!node.IsMap()) return nullptr;
  if (node.size() > kMostKeys)
    throw Error(fmt::format("it has a map with over the limit of {} keys", kMostKeys));
  Json map = Json::object();
  for (const auto& item : node) {
    const int line = item.first.Mark().line + 1;
    if (!item.first.IsScalar()) throw Error(fmt::format("line {}: a key must be a name", line));
    const std::string key = text_of(item.first, size);
    if (map.contains(key)) throw Error(fmt::format("line {}: '{}' is given twice", line, key));
    map[key] = convert(item.second, level + 1, size);
  }
  return map;
}

/// The parser's message does not mention a tab or a no-break space, which look like spaces.
std::string false_space_hint(std::string_view text) {
  constexpr std::array kCauses = {std::pair("\t", "a tab"),
                                  std::pair("\xC2\xA0", "a no-break space")};
  for (const auto& [bytes, name] : kCauses) {
    if (const size_t at = text.find(bytes); at != std::string_view::npos) {
      return fmt::format(". Line {} has {}: use plain spaces",
                         std::ranges::count(text.substr(0, at), '\n') + 1, name);
    }
  }
  return "";
}

std::vector<YAML::Node> parse_documents(const std::string& text) {
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (ValueCounter counter; parser.HandleNextDocument(counter);) continue;
    return YAML::LoadAll(text);
  } catch (const YAML::ParserException& error) {
    throw Error(
        fmt::format("line {}: {}{}", error.mark.line + 1, error.msg, false_space_hint(text)));
  }
}

Json parse_map(const std::string& text) {
  std::vector<Json> filled;
  Size size;
  for (const YAML::Node& document : parse_documents(text)) {
    if (!document.IsNull()) filled.push_back(convert(document, 1, size));
  }
  if (filled.empty()) return Json::object();
  if (filled.size() > 1) throw Error("it holds several YAML documents");
  if (!filled.front().is_object()) throw Error("it must hold lines of `key: value`");
  return filled.front();
}

/// YAML 1.1 readers, such as PyYAML, take `1e-08` for text and `1.0e-08` for a number.
std::string number_text(const Json& value) {
  std::string text = json_text(value);
  const size_t exponent = value.is_number_float() ? text.find('e') : std::string::npos;
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

void emit(YAML::Emitter& out, const Json& value) {
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& item : value.items()) {
      out << YAML::Key << item.key() << YAML::Value;
      emit(out, item.value());
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const Json& item : value) emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << (value.is_string() ? escape_bytes(value.get<std::string>()) : number_text(value));
  }
}

}  // namespace

Json read_yaml_map(const Path& path) {
  try {
    return parse_map(with_retries([&] { return read_limited(path); }));
  } catch (const std::exception& error) {
    rethrow_if_passing(error);
    throw InputError(fmt::format("cannot read {}: {}", path.string(), error.what()));
  }
}

std::string yaml_text(const Json& map) {
  YAML::Emitter out;
  emit(out, map);
  return std::string(out.c_str()) + '\n';
}

}  // namespace stint
