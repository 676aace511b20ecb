#include "stint/data/run_data.hpp"

#include <fmt/format.h>

#include "data_side.hpp"
#include "preparation.hpp"
#include "stint/base/log.hpp"
#include "stint/base/text.hpp"
#include "stint/data/memory_source.hpp"
#include "stint/data/stream_plan.hpp"
#include "stint/data/streaming_source.hpp"
#include "stint/data/validation_split.hpp"
#include "stint/io/input_file.hpp"

namespace stint {
namespace {

constexpr int64_t kSyntheticRows = 10'000;
constexpr double kDefaultValFraction = 0.2;

void check_classes_agree(const DataSide& train, const DataSide& validation) {
  for (const std::string& name : validation.class_names) {
    if (std::ranges::binary_search(train.class_names, name)) continue;
    log::warn("the validation data has classes that the training data lacks, such as '{}'", name);
    break;
  }
  const auto packed_names = [](const DataSide& side) {
    const Path list =
        side.index ? side.index->shards.front().path.parent_path() / "classes.txt" : "";
    return side.index && side.index->target.name == "targets" &&
                   std::filesystem::is_regular_file(list)
               ? checksum_of(*open_input(list))
               : "";
  };
  const std::string own = packed_names(train);
  const std::string other = packed_names(validation);
  if (own.empty() || other.empty() || own == other) return;
  throw InputError(
      "the training and the validation data were packed with other classes, as their classes.txt "
      "show, so their labels differ in meaning");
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
      settle_classes();
      plan_streaming();
    });
    for (DataSide& side : sides_) {
      if (side.index) open_shards(side);
      identity_[side.name] = side.identity;
    }
    world_.all().agree([&] {
      make_datasets();
      prepare_samples(data_, request_.for_gpu);
    });
    data_.identity = json_text(identity_);
    return std::move(data_);
  }

 private:
  void index_sides() {
    if (config_.path == kSyntheticPath) {
      if (config_.val_path.empty() && !config_.val_fraction) config_.val_path = kSyntheticPath;
      config_.num_samples = config_.num_samples.value_or(kSyntheticRows);
      sides_.push_back(synthetic_side("training", *config_.num_samples, 0, request_));
    } else {
      // With no targets to compare lengths with, only the run can tell where samples are counted.
      const std::string read_as = earlier_.value("training", Json::object()).value("read_as", "");
      if (request_.kind == TargetKind::kNone && read_as.starts_with(config_.input + " true "))
        config_.sample_axis = "last";
      add_files(request_.validates_all ? "validation" : "training", config_.path, config_.input,
                config_.target, config_.labels, config_.num_samples);
    }
    if (config_.val_path.empty() && config_.val_input.empty()) {
      config_.val_fraction = config_.val_fraction.value_or(kDefaultValFraction);
    } else if (config_.val_fraction == 0) {
      return;
    } else if (config_.val_path == kSyntheticPath) {
      sides_.push_back(
          synthetic_side("validation", divide_up(sides_.front().info.rows, 10), 1, request_));
    } else {
      if (config_.val_input.empty()) config_.val_input = request_.config.input;
      if (config_.val_target.empty()) config_.val_target = request_.config.target;
      add_files("validation", config_.val_path.empty() ? config_.path : config_.val_path,
                config_.val_input, config_.val_target, config_.val_labels, std::nullopt);
    }
  }

  void add_files(const char* name, const std::string& path, std::string& input, std::string& target,
                 const std::string& labels, std::optional<int64_t> first_rows) {
    const SideRequest request{name,
                              path,
                              {input, target, config_.sample_axis, config_.names_are_hints},
                              labels,
                              first_rows,
                              config_.memory_budget - image_bytes_,
                              !sides_.empty() || request_.validates_all};
    const DataSide& side = sides_.emplace_back(
        index_side(world_, request, request_, earlier_.value(name, Json()), poll_));
    if (side.images) {
      image_bytes_ += side.images->memory_bytes();
    } else if (side.index) {
      input = side.index->input_names();
      target = side.index->target.name;
    }
  }

  /// What the model's outputs stand for, if it is trained already.
  std::set<std::string> names_of_the_run() const {
    if (!request_.validates_all || earlier_.empty()) return {};
    auto names = earlier_.value("class_names", std::set<std::string>());
    for (const std::string& name : sides_.front().class_names) {
      if (!names.contains(name))
        throw InputError(
            fmt::format("the data has the class '{:.80}', which the run did not train on", name));
    }
    return names;
  }

  void settle_classes() {
    if (sides_.front().class_names.empty() != sides_.back().class_names.empty()) {
      throw InputError(
          "the labels of the training and the validation data are strings in only one of them");
    }
    if (request_.kind != TargetKind::kClass && sides_.front().class_names.empty()) return;
    check_classes_agree(sides_.front(), sides_.back());
    std::set<std::string> names = names_of_the_run();
    for (const DataSide& side : sides_) {
      names.insert(side.class_names.begin(), side.class_names.end());
      classes_.count = std::max({classes_.count, side.info.classes, std::ssize(names)});
    }
    classes_.names = {names.begin(), names.end()};
    for (const DataSide& side : sides_) {
      if (side.images) side.images->renumber_classes(classes_.names);
    }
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
    int64_t largest_row = 1;
    for (const DataSide& side : sides_) {
      if (!side.index) continue;
      const int64_t row_bytes = side.info.input_bytes() + side.info.target.bytes();
      largest_row = std::max(largest_row, row_bytes);
      bytes += element_count({side.info.rows, row_bytes});
    }
    if (earlier_.contains("stream_budget") ||
        ((earlier_.empty() || request_.validates_all) && bytes > config_.memory_budget)) {
      const int64_t budget = earlier_.value("stream_budget", config_.memory_budget);
      plan_ = {budget, request_.lanes, largest_row};
      identity_["stream_budget"] = budget;
      log::info("streaming {} of data within {}{}", rounded_size_text(bytes), size_text(budget),
                budget == config_.memory_budget ? "" : ", the first launch's --memory-budget");
    } else if (bytes > config_.memory_budget) {
      throw InputError(fmt::format(
          "this run holds its data in memory, which takes {}, and --memory-budget is {}: raise it",
          rounded_size_text(bytes), size_text(config_.memory_budget)));
    }
  }

  void open_shards(DataSide& side) {
    auto inputs = std::make_unique<Column>(side.index, Column::Side::kInput, side.info.input);
    auto targets =
        std::make_unique<Column>(side.index, Column::Side::kTarget, side.info.target, classes_);
    side.blocks = blocks_of(*inputs, *targets);
    Json& shards = side.identity["shards"];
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
    side.source = std::make_shared<StreamingSource>(
        side.info, std::move(inputs), std::move(targets), *plan_,
        std::max<int64_t>(own_lanes, request_.validates_all ? 1 : 0),
        &side == &sides_.front() && !request_.validates_all);
  }

  Dataset whole(const DataSide& side) const {
    if (!plan_ || !side.index) return {side.source, Subset::all(side.info.rows)};
    return {side.source, Subset::all(0), std::make_shared<Blocks>(side.blocks)};
  }

  void make_datasets() {
    const DataSide& train = sides_.front();
    data_.info = train.info;
    data_.info.classes = classes_.count;
    data_.train = whole(train);
    data_.has_images = sides_.back().images != nullptr;
    if (sides_.size() > 1 || request_.validates_all) {
      data_.validation = whole(sides_.back());
    } else if (config_.val_fraction > 0) {
      const bool by_block = plan_ && train.index && config_.split_by == "sample";
      std::tie(data_.train, data_.validation) =
          split_for_validation(train.source, train.file_starts, train.blocks,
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
  std::vector<DataSide> sides_;
  /// What compressed archives hold in memory.
  int64_t image_bytes_ = 0;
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
