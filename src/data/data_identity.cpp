#include "data/data_identity.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <map>
#include <regex>
#include <vector>

namespace stint {
namespace {

std::optional<std::string> shard_difference(const Json& before, const Json& now) {
  std::map<std::string, Json> left;
  for (const Json& shard : before) left[shard.at("name")] = shard;
  std::vector<std::string> changes;
  for (const Json& shard : now) {
    const std::string name = shard.at("name");
    // One file may be copied under another name: no order depends on it.
    const bool alone = before.size() == 1 && now.size() == 1;
    const auto old = left.extract(alone ? left.begin()->first : name);
    if (old.empty()) {
      changes.push_back(name + " was added");
    } else if (old.mapped().at("rows") != shard.at("rows")) {
      changes.push_back(fmt::format("{} had {} rows and has {}", name,
                                    json_text(old.mapped().at("rows")),
                                    json_text(shard.at("rows"))));
    } else if (old.mapped().at("digest") != shard.at("digest") &&
               old.mapped().at("digest") != shard.value("float_digest", Json())) {
      changes.push_back(name + " was rewritten with other values");
    } else if (old.mapped().value("block_rows", Json()) != shard.value("block_rows", Json())) {
      changes.push_back(name + " has other chunks, which the split by block follows");
    }
  }
  for (const auto& [name, shard] : left) changes.push_back(name + " was removed");
  if (changes.empty()) return std::nullopt;
  constexpr size_t kMostListed = 5;
  std::string text = changes.front();
  for (size_t i = 1; i < std::min(changes.size(), kMostListed); ++i) text += ", " + changes[i];
  if (changes.size() > kMostListed)
    text += fmt::format(", and {} more", changes.size() - kMostListed);
  return text;
}

}  // namespace

void add_inputs_as_floats(Checksum& digest, const Schema& schema, const WholeSample& sample) {
  for (size_t i = 0; i < schema.inputs().size(); ++i) {
    const auto add = [&]<typename T>(T /*type*/) {
      const auto* first = reinterpret_cast<const T*>(sample.fields[i].data());
      const std::vector<float> floats(first, first + (sample.fields[i].size() / sizeof(T)));
      digest.add(std::as_bytes(std::span(floats)));
    };
    const DType dtype = schema.fields[i].spec.dtype;
    dtype == DType::kInt32
        ? add(int32_t{})
        : (dtype == DType::kInt64 ? add(int64_t{}) : digest.add(sample.fields[i]));
  }
}

std::optional<std::string> data_difference(const Json& before, const Json& now) {
  if (before.value("class_names", Json()) != now.value("class_names", Json())) {
    return "the labels name other classes";
  }
  for (const char* side : {"training", "validation"}) {
    if (before.contains(side) != now.contains(side)) {
      return fmt::format("the {} files were {}", side, now.contains(side) ? "added" : "removed");
    }
    if (!now.contains(side)) continue;
    const std::string rows = now[side].at("rows");
    // Version 1 named integers as float32.
    const bool retyped =
        !before.contains("version") && before[side].at("rows") != rows &&
        before[side].at("rows") == std::regex_replace(rows, std::regex(R"(\bint\d+)"), "float32");
    if (!retyped && before[side].at("rows") != rows) {
      return fmt::format("{} rows were {} and are {}", side, json_text(before[side].at("rows")),
                         json_text(now[side].at("rows")));
    }
    if (const auto change = shard_difference(before[side].at("shards"), now[side].at("shards"))) {
      return fmt::format("in the {} data, {}", side, *change);
    }
  }
  return std::nullopt;
}

}  // namespace stint
