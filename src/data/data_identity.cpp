#include "stint/data/data_identity.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <map>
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
    } else if (old.mapped().at("digest") != shard.at("digest")) {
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

std::optional<std::string> data_difference(const Json& before, const Json& now) {
  if (before.value("class_names", Json()) != now.value("class_names", Json())) {
    return "the labels name other classes";
  }
  for (const char* side : {"training", "validation"}) {
    if (before.contains(side) != now.contains(side)) {
      return fmt::format("the {} files were {}", side, now.contains(side) ? "added" : "removed");
    }
    if (!now.contains(side)) continue;
    if (before[side].at("rows") != now[side].at("rows")) {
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
