#include "stint/data/run_data.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "stint/base/text.hpp"
#include "stint/data/memory_source.hpp"
#include "stint/data/synthetic_source.hpp"

namespace stint {
namespace {

constexpr int64_t kSyntheticRows = 10'000;
constexpr int64_t kSyntheticClasses = 10;
constexpr double kDefaultValFraction = 0.2;

/// Opens the two sides of a run's data in turn, within one memory budget.
class Opener {
 public:
  Opener(const World& world, DataConfig& config, TargetKind kind, const std::function<void()>& poll)
      : world_(world), config_(config), kind_(kind), poll_(poll) {}

  std::shared_ptr<const Source> training() {
    if (config_.path != kSyntheticPath) {
      return files("training", config_.path, config_.input, config_.target, config_.num_samples);
    }
    config_.num_samples = config_.num_samples.value_or(kSyntheticRows);
    return synthetic("training", *config_.num_samples, 0);
  }

  std::shared_ptr<const Source> validation(int64_t training_rows) {
    if (config_.val_path == kSyntheticPath) {
      return synthetic("validation", divide_up(training_rows, 10), 1);
    }
    if (config_.val_input.empty()) config_.val_input = config_.input;
    if (config_.val_target.empty()) config_.val_target = config_.target;
    return files("validation", config_.val_path.empty() ? config_.path : config_.val_path,
                 config_.val_input, config_.val_target, std::nullopt);
  }

  std::string identity() const { return json_text(identity_); }

 private:
  std::shared_ptr<const Source> synthetic(const char* side, int64_t rows, int stream) {
    identity_[side] = {{"rows", "synthetic"},
                       {"shards", {{{"name", kSyntheticPath}, {"rows", rows}, {"digest", ""}}}}};
    return make_synthetic_source(rows, config_.num_classes.value_or(kSyntheticClasses), kind_,
                                 stream);
  }

  std::shared_ptr<const Source> files(const char* side, const std::string& path, std::string& input,
                                      std::string& target, std::optional<int64_t> first_rows) {
    ShardIndex index = index_shards(world_.all(), path, {input, target}, poll_);
    input = index.input.name;
    target = index.target.name;
    SourceInfo rows;
    world_.all().agree([&] {
      if (first_rows > index.rows()) {
        throw InputError(fmt::format("--num-samples is {}, but {} has {}", *first_rows, path,
                                     counted(index.rows(), "row")));
      }
      if (first_rows) index.keep_first(*first_rows);
      rows = describe_rows(index, kind_);
      spend(rows);
    });
    auto source = std::make_shared<MemorySource>(world_, index, rows,
                                                 config_.num_classes.value_or(kMostClasses), poll_);
    identity_[side] = {{"rows", rows.input.text()}, {"shards", Json::array()}};
    for (size_t i = 0; i < index.shards.size(); ++i) {
      identity_[side]["shards"].push_back(
          {{"name", index.shards[i].name},
           {"rows", index.shards[i].rows.size()},
           {"digest", fmt::format("{:016x}", source->digests()[i])}});
    }
    return source;
  }

  void spend(const SourceInfo& rows) {
    bytes_ += element_count({rows.rows, rows.input.bytes() + rows.target.bytes()});
    if (bytes_ <= config_.memory_budget) return;
    throw InputError(
        fmt::format("the data takes {} in memory on each node, and --memory-budget is {}: raise it",
                    rounded_size_text(bytes_), size_text(config_.memory_budget)));
  }

  const World& world_;
  DataConfig& config_;
  TargetKind kind_;
  const std::function<void()>& poll_;
  int64_t bytes_ = 0;
  Json identity_ = Json::object();
};

void split_off_validation(RunData& data, double fraction) {
  const int64_t rows = data.train.size();
  if (rows < 2) {
    throw InputError("one sample cannot be split for validation: use --val-fraction 0");
  }
  const int64_t held_out =
      std::clamp<int64_t>(std::llround(fraction * static_cast<double>(rows)), 1, rows - 1);
  data.validation.source = data.train.source;
  std::tie(data.train.subset, data.validation.subset) =
      Subset::split(rows, held_out, data.resolved.split_seed);
}

void check_sides_match(const SourceInfo& train, const SourceInfo& validation) {
  if (train.input == validation.input && train.target == validation.target) return;
  throw InputError(fmt::format(
      "training rows have {} inputs and {} targets, but validation rows have {} and {}",
      train.input.text(), train.target.text(), validation.input.text(), validation.target.text()));
}

std::optional<std::string> shard_difference(const Json& before, const Json& now) {
  std::map<std::string, Json> left;
  for (const Json& shard : before) left[shard.at("name")] = shard;
  std::vector<std::string> changes;
  for (const Json& shard : now) {
    const std::string name = shard.at("name");
    const auto old = left.extract(name);
    if (old.empty()) {
      changes.push_back(name + " was added");
    } else if (old.mapped().at("rows") != shard.at("rows")) {
      changes.push_back(fmt::format("{} had {} rows and has {}", name,
                                    json_text(old.mapped().at("rows")),
                                    json_text(shard.at("rows"))));
    } else if (old.mapped().at("digest") != shard.at("digest")) {
      changes.push_back(name + " was rewritten with other values");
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

RunData load_run_data(const World& world, const DataConfig& config, TargetKind kind,
                      const std::function<void()>& poll) {
  RunData data;
  DataConfig& resolved = data.resolved = config;
  if (config.path == kSyntheticPath && config.val_path.empty() && !config.val_fraction) {
    resolved.val_path = kSyntheticPath;
  }
  const bool named = !resolved.val_path.empty() || !config.val_input.empty();
  const double fraction = config.val_fraction.value_or(named ? 0 : kDefaultValFraction);
  if (!named) resolved.val_fraction = fraction;

  Opener opener(world, resolved, kind, poll);
  data.train.source = opener.training();
  data.info = data.train.source->info();
  data.train.subset = Subset::all(data.info.rows);
  if (named && config.val_fraction != 0) {
    data.validation.source = opener.validation(data.info.rows);
    const SourceInfo& other = data.validation.source->info();
    world.all().agree([&] { check_sides_match(data.info, other); });
    data.validation.subset = Subset::all(other.rows);
    data.info.classes = std::max(data.info.classes, other.classes);
  } else if (fraction > 0) {
    world.all().agree([&] { split_off_validation(data, fraction); });
  }
  if (kind == TargetKind::kClass) {
    resolved.num_classes = data.info.classes = config.num_classes.value_or(data.info.classes);
  }
  data.identity = opener.identity();
  return data;
}

std::optional<std::string> data_difference(const Json& before, const Json& now) {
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
