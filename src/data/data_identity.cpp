#include "data/data_identity.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <map>
#include <regex>

#include "base/text.hpp"

namespace stint {
namespace {

bool has_same_values(const Json& old, const Json& shard, uint32_t leeway) {
  const auto same = [&](const char* key) {
    return old.value(key, Json()) == shard.value(key, Json());
  };
  if (same("digest") || old.at("digest") == shard.value("float_digest", Json())) return true;
  if ((leeway & (kOtherInputs | kOtherTargets | kOtherTargetType)) == 0) return false;
  // A streamed shard's digest is that of its file, however it is read.
  if (!old.contains("input_digest")) return !old.contains("fingerprint") || same("fingerprint");
  const bool other_inputs = (leeway & kOtherInputs) != 0;
  const bool other_targets = (leeway & kOtherTargets) != 0;
  return (other_inputs || same("input_digest")) && (other_targets || same("target_digest")) &&
         (!(other_inputs && other_targets) || same("fingerprint"));
}

/// Whether `--num-samples` may have cut the same file at two places.
bool is_same_file(const Json& old, const Json& shard) {
  if (!old.contains("fingerprint") || !shard.contains("fingerprint")) return true;
  const auto number = [](const Json& of) {
    return std::stoull(of["fingerprint"].get<std::string>(), nullptr, 16);
  };
  return number(old) == number(shard) || number(old) == ~number(shard);
}

std::vector<std::string> shard_differences(const Json& before, const Json& now, uint32_t leeway) {
  const bool other_length = (leeway & kOtherLength) != 0;
  std::map<std::string, Json> left;
  for (const Json& shard : before) left[shard.at("name")] = shard;
  std::vector<std::string> changes;
  for (const Json& shard : now) {
    const std::string name = shard.at("name");
    // One file may be copied under another name: no order depends on it.
    const bool alone = before.size() == 1 && now.size() == 1;
    const auto found = left.extract(alone ? left.begin()->first : name);
    if (found.empty()) {
      if (!other_length) changes.push_back(name + " was added");
      continue;
    }
    const Json& old = found.mapped();
    if (old.at("rows") != shard.at("rows")) {
      if (other_length && is_same_file(old, shard)) continue;
      changes.push_back(fmt::format("{} had {} rows and has {}", name, json_text(old.at("rows")),
                                    json_text(shard.at("rows"))));
    } else if (!has_same_values(old, shard, leeway)) {
      changes.push_back(name + " was rewritten with other values");
    } else if ((leeway & (kOtherChunks | kOtherInputs | kOtherTargets)) == 0 &&
               old.value("block_rows", Json()) != shard.value("block_rows", Json())) {
      changes.push_back(name + " has other chunks, which the split by block follows");
    }
  }
  for (const auto& [name, shard] : left) {
    if (!other_length) changes.push_back(name + " was removed");
  }
  return changes;
}

}  // namespace

bool is_from_release(const Json& identity) {
  return !identity.empty() && identity.value("version", 1) < kIdentityVersion;
}

void add_as_floats(Checksum& digest, DType dtype, Bytes values) {
  const auto add = [&]<typename T>(T /*type*/) {
    std::array<float, 4096> floats{};
    for (std::span left(reinterpret_cast<const T*>(values.data()), values.size() / sizeof(T));
         !left.empty();) {
      const size_t count = std::min(left.size(), floats.size());
      std::copy_n(left.begin(), count, floats.begin());
      digest.add(std::as_bytes(std::span(floats).first(count)));
      left = left.subspan(count);
    }
  };
  dtype == DType::kInt32 ? add(int32_t{})
                         : (dtype == DType::kInt64 ? add(int64_t{}) : digest.add(values));
}

void add_inputs_as_floats(Checksum& digest, const Schema& schema, const WholeSample& sample) {
  for (size_t i = 0; i < schema.inputs().size(); ++i)
    add_as_floats(digest, schema.fields[i].spec.dtype, sample.fields[i]);
}

std::optional<std::string> data_difference(const Json& before, const Json& now,
                                           const std::string& side,
                                           const std::vector<uint32_t>& leeways) {
  const uint32_t other_side = side == "training" ? kInValidation : kInTraining;
  uint32_t leeway = 0;
  for (const uint32_t bits : leeways) leeway |= (bits & other_side) == 0 ? bits : 0;
  if (side == "training" && (leeway & (kOtherTargets | kOtherTargetType)) == 0 &&
      before.value("class_names", Json()) != now.value("class_names", Json())) {
    return "the labels name other classes";
  }
  if (before.contains(side) != now.contains(side) && (leeway & kOtherSides) == 0)
    return fmt::format("the {} files were {}", side, now.contains(side) ? "added" : "removed");
  if (!before.contains(side) || !now.contains(side)) return std::nullopt;
  const std::string rows = now[side].at("rows");
  // Version 1 named integers as float32.
  const bool retyped =
      !before.contains("version") &&
      before[side].at("rows") == std::regex_replace(rows, std::regex(R"(\bint\d+)"), "float32");
  if (!retyped && before[side].at("rows") != rows && (leeway & kOtherInputs) == 0) {
    return fmt::format("{} rows were {} and are {}", side, json_text(before[side].at("rows")),
                       json_text(now[side].at("rows")));
  }
  const auto changes = shard_differences(before[side].at("shards"), now[side].at("shards"), leeway);
  if (changes.empty()) return std::nullopt;
  return fmt::format("in the {} data, {}", side, short_list(changes, 5));
}

}  // namespace stint
