#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace stint {

/// Objects keep their keys in the order of insertion, so files read in a chosen order.
using Json = nlohmann::ordered_json;

/// Throws Error if the text is not JSON, or nests deeper than 32 levels.
Json parse_json(std::string_view text);

/// `object[key] = value` for a key that it lacks, without the search through all its keys.
void append_field(Json& object, std::string key, Json value);

/// Like `dump`, with `escape_bytes` for the strings. `parse_json` undoes that.
std::string json_text(const Json& value, int indent = -1);

/// Names and labels may be in any encoding, but JSON and YAML must be UTF-8. In a text that is not,
/// each byte from 0x80 on becomes the private-use character U+F0000 plus that byte.
std::string escape_bytes(const std::string& text);
std::string unescape_bytes(std::string text);

/// Python writes NaN and the infinities bare, which is not JSON. This puts quotes around them.
std::string with_quoted_specials(std::string_view text);

/// Throws Error unless the value is an integer from 0 to 2^63 - 1.
int64_t count_from_json(const Json& value);

/// JSON has no NaN or infinity. These two carry every double, those as strings.
Json real_to_json(double value);
double real_from_json(const Json& value);

}  // namespace stint
