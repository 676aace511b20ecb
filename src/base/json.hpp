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

/// Like `dump`, but bytes that are not UTF-8, as file names may hold, are replaced.
std::string json_text(const Json& value, int indent = -1);

/// Throws Error unless the value is an integer from 0 to 2^63 - 1.
int64_t count_from_json(const Json& value);

/// JSON has no NaN or infinity. These two carry every double, those as strings.
Json real_to_json(double value);
double real_from_json(const Json& value);

}  // namespace stint
