#include "sources/run_data.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "data/stream_order.hpp"
#include "data/validation_split.hpp"
#include "sources/class_numbering.hpp"
#include "sources/common/format.hpp"
#include "sources/common/targets.hpp"
#include "sources/preparation.hpp"
#include "sources/side_indexing.hpp"

namespace stint {
namespace {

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
    sides_ = index_sides(world_, request_, earlier_, poll_, config_, guesses_);
    widen_inputs(sides_.front(), sides_.back());
    widen_inputs(sides_.back(), sides_.front());
    world_.all().agree([&] {
      merge_classes();
      plan_streaming();
    });
    for (DataSide& side : sides_) open_side(side);
    world_.all().agree([&] { make_datasets(); });
    prepare();
    if (!is_from_release(earlier_)) data_.upgrades.clear();
    identity_["guesses"] = guesses_;
    data_.identity = json_text(identity_);
    return std::move(data_);
  }

 private:
  void merge_classes() {
    classes_ = number_classes(sides_, request_, earlier_);
    // Tokens are not counted.
    if (classes_.count > 0 && !config_.window) config_.num_classes = classes_.count;
    if (!classes_.names.empty()) identity_["class_names"] = classes_.names;
    const std::vector<std::string>& listed = sides_.front().class_list;
    if (!listed.empty()) guesses_["class_list"] = listed;
    data_.class_names = classes_.names.empty() ? listed : classes_.names;
    if (!classes_.names.empty())
      data_.notes.push_back("the classes, from 0 on, are " + short_list(classes_.names, 12));
  }

  void open_side(DataSide& side) {
    const char* name = side_name(request_, datasets_.size());
    const bool streams = plan_ && !side.source;
    if (side.open) side.open(side, classes_, plan_);
    if (auto* own = dynamic_cast<LabelledSource*>(side.source.get()))
      own->renumber_classes(classes_.names);
    identity_[name] = side.identity;
    for (const std::string& note : side.notes)
      data_.notes.push_back(fmt::format("{} data: {}", name, note));
    if (datasets_.empty()) data_.upgrades = side.upgrades;
    std::shared_ptr<const Source> source = side.source;
    side.schema.ignored_label = request_.ignore_label.value_or(kDefaultIgnoredLabel);
    if (request_.ignore_label && side.schema.target().dtype == DType::kFloat32) {
      source = with_missing_targets(source, static_cast<float>(*request_.ignore_label));
      side.schema.may_lack_targets = true;
    }
    datasets_.push_back(
        {source, Subset::all(side.rows),
         streams ? std::make_shared<Blocks>(side.blocks.in_pieces(side.piece_rows)) : nullptr});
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
    data_.train = datasets_.front();
    if (sides_.size() > 1 || request_.validates_all) {
      data_.validation = datasets_.back();
    } else if (config_.val_fraction > 0) {
      const bool streams = data_.train.blocks != nullptr;
      const bool by_piece = streams && config_.split_by == "sample";
      std::tie(data_.train, data_.validation) =
          split_for_validation(data_.train.source, train.rows, train.file_starts,
                               by_piece ? *data_.train.blocks : train.blocks,
                               {by_piece ? "block" : config_.split_by,
                                config_.val_fraction.value_or(0), config_.split_seed, streams});
      if (config_.split_by == "tail")
        data_.notes.push_back(fmt::format("the last {} held out for validation",
                                          counted(data_.validation.size(), "sample") +
                                              (data_.validation.size() == 1 ? " is" : " are")));
      if (streams)
        data_.train.blocks =
            std::make_shared<Blocks>(data_.train.blocks->in_pieces(train.piece_rows));
    }
    data_.train.moves_windows = config_.window && request_.shuffles;
    const bool splits_files = config_.split_by == "shard" || config_.split_by == "tail";
    if (request_.kind == TargetKind::kClass &&
        (sides_.size() > 1 || (data_.validation.source && splits_files)))
      check_classes_overlap(train, data_.train, sides_.back(), data_.validation);
    for (Dataset* dataset : {&data_.train, &data_.validation}) {
      if (plan_ && dataset->blocks) dataset->window_rows = plan_->window_rows();
    }
  }

  /// Collective. Puts the scales and the transforms in place.
  void prepare() {
    std::vector<ScaledSide> scaled;
    const auto add = [&](bool is_validation, const DataSide& side, const Dataset& dataset) {
      scaled.push_back({is_validation ? "validation" : "training", *dataset.source, side.rows,
                        transforms_for(config_, is_validation), side.schema,
                        earlier_.value("validation", Json()) == side.identity});
    };
    if (!request_.validates_all) add(false, sides_.front(), data_.train);
    if (data_.validation.source) add(true, sides_.back(), data_.validation);
    const Scales scales = choose_scales(world_.all(), scaled, request_, earlier_, poll_);
    if (!scales.kept.is_null()) guesses_["scales"] = scales.kept;
    data_.notes.insert(data_.notes.end(), scales.notes.begin(), scales.notes.end());
    data_.upgrades.insert(data_.upgrades.end(), scales.upgrades.begin(), scales.upgrades.end());
    const Json shape = request_.validates_all
                           ? earlier_.value("/guesses/input_shape"_json_pointer, Json())
                           : Json();
    world_.all().agree([&] {
      prepare_samples(data_, scaled, request_.for_gpu,
                      shape.is_null() ? std::nullopt : std::optional(shape.get<Shape>()));
    });
    data_.schema.classes = classes_.count;
    guesses_["input_shape"] = data_.schema.input().shape;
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
  /// What the run keeps of its guesses, beside its settings.
  Json guesses_ = Json::object();
  Json identity_ = {{"version", kIdentityVersion}};
};

}  // namespace

RunData load_run_data(const World& world, const DataRequest& request, const Poll& poll) {
  const Json earlier = parse_json(request.earlier_identity);
  return Opener(world, request, earlier, poll).open();
}

}  // namespace stint
