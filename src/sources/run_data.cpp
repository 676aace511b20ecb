#include "sources/run_data.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "data/stream_order.hpp"
#include "data/validation_split.hpp"
#include "sources/common/format.hpp"
#include "sources/common/targets.hpp"
#include "sources/discovery.hpp"
#include "sources/program_sources.hpp"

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
  if (train.class_list.empty() || validation.class_list.empty() ||
      train.class_list == validation.class_list)
    return;
  throw InputError(
      "the training and the validation data were packed with other classes, as their classes.txt "
      "show, so their labels differ in meaning");
}

LabelledSource* labelled(const DataSide& side) {
  return dynamic_cast<LabelledSource*>(side.source.get());
}

/// One model reads both sides, so an input that is still to be read takes the wider of their types.
void widen_inputs(DataSide& side, const DataSide& other) {
  if (side.source || side.schema.fields.size() != other.schema.fields.size()) return;
  constexpr std::array kByWidth{DType::kInt32, DType::kInt64, DType::kFloat32};
  for (size_t i = 0; i < side.schema.inputs().size(); ++i) {
    DType& own = side.schema.fields[i].spec.dtype;
    const auto* theirs = std::ranges::find(kByWidth, other.schema.fields[i].spec.dtype);
    if (theirs != kByWidth.end() && std::ranges::find(kByWidth, own) < theirs) own = *theirs;
  }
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
    widen_inputs(sides_.front(), sides_.back());
    widen_inputs(sides_.back(), sides_.front());
    world_.all().agree([&] {
      merge_classes();
      plan_streaming();
    });
    for (DataSide& side : sides_) {
      const bool streams = plan_ && !side.source;
      if (side.open) side.open(side, classes_, plan_);
      if (auto* own = labelled(side)) own->renumber_classes(classes_.names);
      identity_[side_name(datasets_.size())] = side.identity;
      datasets_.push_back({side.source, Subset::all(side.rows),
                           streams ? std::make_shared<Blocks>(side.blocks) : nullptr});
    }
    world_.all().agree([&] {
      make_datasets();
      prepare_samples(data_, request_.for_gpu);
    });
    data_.identity = json_text(identity_);
    return std::move(data_);
  }

 private:
  const char* side_name(size_t place) const {
    // Synthetic data is made as for training, whatever it is used for.
    const bool validates = place > 0 || (request_.validates_all && config_.path != kSyntheticPath);
    return validates ? "validation" : "training";
  }

  void index_sides() {
    if (config_.path == kSyntheticPath) {
      if (config_.val_path.empty() && !config_.val_fraction) config_.val_path = kSyntheticPath;
      config_.num_samples = config_.num_samples.value_or(kSyntheticRows);
      sides_.push_back(synthetic_side(*config_.num_samples, 0, request_));
    } else {
      add_files(config_.path, config_.input, config_.target, config_.labels, config_.num_samples);
    }
    if (config_.val_path.empty() && config_.val_input.empty()) {
      config_.val_fraction = config_.val_fraction.value_or(kDefaultValFraction);
    } else if (config_.val_fraction == 0) {
      return;
    } else if (config_.val_path == kSyntheticPath) {
      sides_.push_back(synthetic_side(divide_up(sides_.front().rows, 10), 1, request_));
    } else {
      if (config_.val_input.empty()) config_.val_input = request_.config.input;
      if (config_.val_target.empty()) config_.val_target = request_.config.target;
      add_files(config_.val_path.empty() ? config_.path : config_.val_path, config_.val_input,
                config_.val_target, config_.val_labels, std::nullopt);
    }
  }

  void add_files(const std::string& path, std::string& input, std::string& target,
                 const std::string& labels, std::optional<int64_t> first_rows) {
    const int64_t held = sides_.empty() ? 0 : sides_.front().memory_bytes;
    SideRequest request{request_, {},     path,       input,
                        target,   labels, first_rows, config_.memory_budget - held};
    request.is_validation = !sides_.empty() || request_.validates_all;
    request.earlier = earlier_.value(side_name(sides_.size()), Json());
    request.poll = poll_;
    if (names_program_source(path)) {
      sides_.push_back(
          side_of(world_, request, [&] { return open_program_source(path, request_); }));
    } else {
      request.files = find_data_files(world_.all(), {path});
      sides_.push_back(request.files.format->index(world_, request));
    }
    DataSide& side = sides_.back();
    if (side.names) std::tie(input, target) = *side.names;
    if (const auto* own = labelled(side)) side.class_names = own->targets().classes.names;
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

  void merge_classes() {
    if (sides_.front().class_names.empty() != sides_.back().class_names.empty()) {
      throw InputError(
          "the labels of the training and the validation data are strings in only one of them");
    }
    if (request_.kind != TargetKind::kClass && sides_.front().class_names.empty()) return;
    check_classes_agree(sides_.front(), sides_.back());
    std::set<std::string> names = names_of_the_run();
    for (const DataSide& side : sides_) {
      names.insert(side.class_names.begin(), side.class_names.end());
      classes_.count = std::max({classes_.count, side.schema.classes, std::ssize(names)});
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
    // Version 1 of the identity sized its windows for inputs of 4 bytes at most.
    const int64_t widest =
        earlier_.value("widest_input", earlier_.contains("stream_budget") ? 4 : 8);
    int64_t bytes = 0;
    int64_t largest_row = 1;
    for (const DataSide& side : sides_) {
      if (side.source) continue;
      const int64_t row_bytes =
          sample_bytes(side.schema.inputs(), widest) + side.schema.target().bytes();
      largest_row = std::max(largest_row, row_bytes);
      bytes += element_count({side.rows, row_bytes});
    }
    if (earlier_.contains("stream_budget") ||
        ((earlier_.empty() || request_.validates_all) && bytes > config_.memory_budget)) {
      const int64_t budget = earlier_.value("stream_budget", config_.memory_budget);
      plan_ = {budget, request_.lanes, largest_row};
      identity_["stream_budget"] = budget;
      identity_["widest_input"] = widest;
      log::info("streaming {} of data within {}{}", rounded_size_text(bytes), size_text(budget),
                budget == config_.memory_budget ? "" : ", the first launch's --memory-budget");
    } else if (bytes > config_.memory_budget) {
      throw InputError(fmt::format(
          "this run holds its data in memory, which takes {}, and --memory-budget is {}: raise it",
          rounded_size_text(bytes), size_text(config_.memory_budget)));
    }
  }

  void make_datasets() {
    const DataSide& train = sides_.front();
    data_.schema = train.schema;
    data_.schema.classes = classes_.count;
    data_.train = datasets_.front();
    if (sides_.size() > 1 || request_.validates_all) {
      data_.validation = datasets_.back();
    } else if (config_.val_fraction > 0) {
      const bool by_block = data_.train.blocks && config_.split_by == "sample";
      std::tie(data_.train, data_.validation) =
          split_for_validation(train.source, train.rows, train.file_starts, train.blocks,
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
  /// All rows of each side.
  std::vector<Dataset> datasets_;
  Classes classes_;
  std::optional<StreamPlan> plan_;
  Json identity_ = {{"version", kIdentityVersion}};
};

}  // namespace

RunData load_run_data(const World& world, const DataRequest& request, const Poll& poll) {
  const Json earlier = parse_json(request.earlier_identity);
  return Opener(world, request, earlier, poll).open();
}

}  // namespace stint
