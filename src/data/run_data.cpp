#include "stint/data/run_data.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "stint/base/log.hpp"
#include "stint/base/text.hpp"
#include "stint/data/memory_source.hpp"
#include "stint/data/stream_plan.hpp"
#include "stint/data/streaming_source.hpp"
#include "stint/data/synthetic_source.hpp"
#include "stint/data/validation_split.hpp"

namespace stint {
namespace {

constexpr int64_t kSyntheticRows = 10'000;
constexpr int64_t kSyntheticClasses = 10;
constexpr double kDefaultValFraction = 0.2;

/// The training or the validation data, on its way from names to rows.
struct Side {
  const char* name;
  /// Null for synthetic data.
  std::shared_ptr<const ShardIndex> index;
  SourceInfo info;
  std::shared_ptr<const Source> source;
  Blocks blocks;
};

void check_sides_match(const Side& train, const Side& validation) {
  const auto is_text = [](const Side& side) { return side.index && side.index->target.is_text; };
  if (is_text(train) != is_text(validation)) {
    throw InputError(
        "the labels of the training and the validation data are strings in only one of them");
  }
  if (train.info.input == validation.info.input && train.info.target == validation.info.target)
    return;
  throw InputError(
      fmt::format("training rows have {} inputs and {} targets, but validation rows have {} and {}",
                  train.info.input.text(), train.info.target.text(), validation.info.input.text(),
                  validation.info.target.text()));
}

/// Indexes both sides, decides how to read them, and opens them.
class Opener {
 public:
  Opener(const World& world, const DataRequest& request, const Json& earlier, const Poll& poll)
      : world_(world), request_(request), earlier_(earlier), poll_(poll) {
    data_.resolved = request.config;
  }

  RunData open() {
    index_sides();
    world_.all().agree([&] {
      check_sides_match(sides_.front(), sides_.back());
      settle_classes();
      plan_streaming();
    });
    for (Side& side : sides_) {
      if (side.index) open_files(side);
    }
    world_.all().agree([&] { make_datasets(); });
    data_.identity = json_text(identity_);
    return std::move(data_);
  }

 private:
  void index_sides() {
    if (config_.path == kSyntheticPath) {
      if (config_.val_path.empty() && !config_.val_fraction) config_.val_path = kSyntheticPath;
      config_.num_samples = config_.num_samples.value_or(kSyntheticRows);
      add_synthetic("training", *config_.num_samples);
    } else {
      add_files("training", config_.path, config_.input, config_.target, config_.num_samples);
    }
    if (config_.val_path.empty() && config_.val_input.empty()) {
      config_.val_fraction = config_.val_fraction.value_or(kDefaultValFraction);
    } else if (config_.val_fraction == 0) {
      return;
    } else if (config_.val_path == kSyntheticPath) {
      add_synthetic("validation", divide_up(sides_.front().info.rows, 10));
    } else {
      if (config_.val_input.empty()) config_.val_input = request_.config.input;
      if (config_.val_target.empty()) config_.val_target = request_.config.target;
      add_files("validation", config_.val_path.empty() ? config_.path : config_.val_path,
                config_.val_input, config_.val_target, std::nullopt);
    }
  }

  void add_synthetic(const char* name, int64_t rows) {
    const auto source = make_synthetic_source(rows, config_.num_classes.value_or(kSyntheticClasses),
                                              request_.kind, static_cast<int>(sides_.size()));
    sides_.push_back({name, nullptr, source->info(), source, {}});
    identity_[name] = {{"rows", "synthetic"},
                       {"shards", {{{"name", kSyntheticPath}, {"rows", rows}, {"digest", ""}}}}};
  }

  void add_files(const char* name, const std::string& path, std::string& input, std::string& target,
                 std::optional<int64_t> first_rows) {
    const IndexRequest request{path,
                               {input, target, config_.sample_axis},
                               request_.kind,
                               config_.num_classes.value_or(kMostClasses)};
    ShardIndex index = index_shards(world_.all(), request, earlier_.value(name, Json()), poll_);
    input = index.input.name;
    target = index.target.name;
    if (first_rows > index.rows()) {
      throw AgreedError(fmt::format("--num-samples is {}, but {} has {}", first_rows.value_or(0),
                                    path, counted(index.rows(), "row")),
                        ExitCode::kBadInput);
    }
    SourceInfo info = index.describe_rows(request_.kind);
    for (const Shard& shard : index.shards) info.classes = std::max(info.classes, shard.classes);
    if (first_rows) index.keep_first(info.rows = *first_rows);
    identity_[name] = index.to_json();
    identity_[name]["rows"] = info.input.text();
    sides_.push_back({name, std::make_shared<ShardIndex>(std::move(index)), info, nullptr, {}});
  }

  void settle_classes() {
    if (request_.kind != TargetKind::kClass) return;
    std::set<std::string> names;
    for (const Side& side : sides_) {
      if (side.index) names.insert(side.index->class_names.begin(), side.index->class_names.end());
      classes_.count = std::max({classes_.count, side.info.classes, std::ssize(names)});
    }
    classes_.names = {names.begin(), names.end()};
    if (config_.num_classes && *config_.num_classes < classes_.count) {
      throw InputError(fmt::format("--num-classes is {}, but the data has {}", *config_.num_classes,
                                   classes_.count));
    }
    config_.num_classes = classes_.count = config_.num_classes.value_or(classes_.count);
    if (!names.empty()) identity_["class_names"] = names;
  }

  /// The first launch decides, since the order of the samples follows from it.
  void plan_streaming() {
    int64_t bytes = 0;
    const int64_t row_bytes =
        sides_.front().info.input.bytes() + sides_.front().info.target.bytes();
    for (const Side& side : sides_)
      bytes += side.index ? element_count({side.info.rows, row_bytes}) : 0;
    if (earlier_.contains("stream_budget") || (earlier_.empty() && bytes > config_.memory_budget)) {
      const int64_t budget = earlier_.value("stream_budget", config_.memory_budget);
      plan_ = {budget, request_.lanes, row_bytes};
      identity_["stream_budget"] = budget;
      log::info("streaming {} of data within {}{}", rounded_size_text(bytes), size_text(budget),
                budget == config_.memory_budget ? "" : ", the first launch's --memory-budget");
    } else if (bytes > config_.memory_budget) {
      throw InputError(fmt::format(
          "this run holds its data in memory, which takes {}, and --memory-budget is {}: raise it",
          rounded_size_text(bytes), size_text(config_.memory_budget)));
    }
  }

  void open_files(Side& side) {
    auto inputs = std::make_unique<Column>(side.index, Column::Side::kInput, side.info.input);
    auto targets =
        std::make_unique<Column>(side.index, Column::Side::kTarget, side.info.target, classes_);
    side.blocks = blocks_of(*inputs, *targets);
    Json& shards = identity_[side.name]["shards"];
    for (size_t i = 0; i < shards.size() && config_.split_by == "block"; ++i) {
      shards[i]["block_rows"] = major_column(*inputs, *targets).block_rows(side.index->shards[i]);
    }
    if (!plan_) {
      const auto source =
          std::make_shared<MemorySource>(world_, *inputs, *targets, side.info, poll_);
      for (size_t i = 0; i < shards.size(); ++i)
        shards[i]["digest"] = fmt::format("{:016x}", source->digests()[i]);
      side.source = source;
      return;
    }
    for (Json& shard : shards) shard["digest"] = Json(shard["fingerprint"]);
    const int64_t own_lanes = deal(request_.lanes, world_.all().size(), world_.all().rank()).size();
    side.source =
        std::make_shared<StreamingSource>(side.info, std::move(inputs), std::move(targets), *plan_,
                                          own_lanes, &side == &sides_.front());
  }

  Dataset whole(Side& side) const {
    if (!plan_ || !side.index) return {side.source, Subset::all(side.info.rows)};
    return {side.source, Subset::all(0), std::make_shared<Blocks>(side.blocks)};
  }

  void make_datasets() {
    Side& train = sides_.front();
    data_.info = train.info;
    data_.info.classes = classes_.count;
    data_.train = whole(train);
    if (sides_.size() > 1) {
      data_.validation = whole(sides_.back());
    } else if (config_.val_fraction > 0) {
      const bool by_block = plan_ && train.index && config_.split_by == "sample";
      std::tie(data_.train, data_.validation) =
          split_for_validation(train.source, train.index.get(), train.blocks,
                               {by_block ? "block" : config_.split_by,
                                config_.val_fraction.value_or(0), config_.split_seed});
    }
    if (!plan_) return;
    for (Dataset* dataset : {&data_.train, &data_.validation}) {
      if (dataset->blocks) dataset->window_rows = plan_->window_rows();
    }
    if (data_.train.blocks) data_.shuffle_warning = plan_->warning(*data_.train.blocks);
  }

  const World& world_;
  const DataRequest& request_;
  const Json& earlier_;
  const Poll& poll_;
  RunData data_;
  DataConfig& config_ = data_.resolved;
  std::vector<Side> sides_;
  Classes classes_;
  std::optional<StreamPlan> plan_;
  Json identity_ = Json::object();
};

}  // namespace

RunData load_run_data(const World& world, const DataRequest& request, const Poll& poll) {
  const Json earlier = parse_json(request.earlier_identity);
  return Opener(world, request, earlier, poll).open();
}

}  // namespace stint
