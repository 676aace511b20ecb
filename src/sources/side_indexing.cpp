#include "sources/side_indexing.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "sources/discovery.hpp"
#include "sources/program_sources.hpp"

namespace stint {
namespace {

constexpr int64_t kSyntheticRows = 10'000;
constexpr double kDefaultValFraction = 0.2;

bool are_shifted_numbers(const std::vector<std::string>& names) {
  bool is_shifted = false;
  for (int64_t place = 0; place < std::ssize(names); ++place) {
    const std::optional<int64_t> number = parse_integer(names[place]);
    if (!number) return false;
    is_shifted |= *number != place;
  }
  return is_shifted;
}

class Indexer {
 public:
  Indexer(const World& world, const DataRequest& request, const Json& earlier, const Poll& poll,
          DataConfig& config)
      : world_(world),
        request_(request),
        earlier_(earlier),
        poll_(poll),
        config_(config),
        kept_(earlier.value("guesses", Json::object())),
        from_release_(is_from_release(earlier)),
        // A release took netCDF's numbers as they are stored, and the images in natural order.
        keeps_packing_(!config.raw_values && kept_.value("keeps_packing", from_release_)),
        natural_order_(!request.validates_all && kept_.value("natural_order", from_release_)) {}

  std::vector<DataSide> index(Json& guesses) {
    const bool is_synthetic = config_.path == kSyntheticPath;
    if (is_synthetic && config_.val_path.empty() && !config_.val_fraction)
      config_.val_path = kSyntheticPath;
    const bool names_validation = !config_.val_path.empty() || !config_.val_input.empty();
    const bool has_second = names_validation && config_.val_fraction != 0;
    const std::string& val_path = config_.val_path.empty() ? config_.path : config_.val_path;
    const DataFiles val_files = has_second ? files_of(val_path) : DataFiles();
    if (is_synthetic) config_.num_samples = config_.num_samples.value_or(kSyntheticRows);
    const DataFiles all = files_of(config_.path);
    const DataFiles own = without_files(world_.all(), all, val_files.paths);
    sides_.push_back(is_synthetic ? synthetic_side(config_.num_samples.value_or(0), 0, request_)
                                  : index_training(own.paths.empty() ? all : own, val_files.paths));
    if (!names_validation && !config_.val_fraction)
      config_.val_fraction =
          std::min(kDefaultValFraction, static_cast<double>(sides_.front().most_held_out) /
                                            static_cast<double>(sides_.front().rows));
    if (has_second) {
      sides_.push_back(val_path == kSyntheticPath
                           ? synthetic_side(divide_up(sides_.front().rows, 10), 1, request_)
                           : index_validation(val_path, val_files));
      review_overlap(all, own, val_files);
    }
    if (const auto& names = sides_.front().names) std::tie(config_.input, config_.target) = *names;
    if (natural_order_ && !config_.labels.empty()) guesses["natural_order"] = true;
    review_packing(guesses);
    return std::move(sides_);
  }

 private:
  DataFiles files_of(const std::string& path) const {
    if (path.empty() || path == kSyntheticPath || names_program_source(path)) return {};
    return find_data_files(world_.all(), {path}, config_);
  }

  DataSide index_one(SideRequest request, const std::string& target_path, size_t place) const {
    request.is_validation = place > 0 || request_.validates_all;
    request.earlier = earlier_.value(side_name(request_, place), Json());
    request.poll = poll_;
    request.from_release = from_release_;
    request.keeps_packing = keeps_packing_;
    request.numbers_are_names =
        request_.validates_all && request_.kind == TargetKind::kClass &&
        config_.class_names.empty() &&
        are_shifted_numbers(earlier_.value("class_names", std::vector<std::string>()));
    if (natural_order_ && request.label_order == "auto" && request.files.format != nullptr &&
        request.files.format->walks_folders)
      request.label_order = "natural";
    if (names_program_source(request.path))
      return side_of(world_, request, [&] { return open_program_source(request.path, request_); });
    const DataFiles targets = files_of(target_path);
    // One folder may hold the files of both.
    if (DataFiles rest = without_files(world_.all(), request.files, targets.paths);
        !rest.paths.empty())
      request.files = std::move(rest);
    if (request_.kind != TargetKind::kNone) request.target_files = targets;
    return index_side(world_, request);
  }

  DataSide index_training(const DataFiles& files, const std::vector<Path>& val_paths) const {
    SideRequest request = SideRequest::of(request_, files);
    request.left_out = val_paths;
    if (const DataFiles targets =
            val_paths.empty() ? DataFiles() : files_of(config_.val_target_path);
        !targets.paths.empty()) {
      request.left_out.insert(request.left_out.end(), targets.paths.begin(), targets.paths.end());
      if (DataFiles rest = without_files(world_.all(), files, targets.paths); !rest.paths.empty())
        request.files = std::move(rest);
    }
    return index_one(std::move(request), config_.target_path, 0);
  }

  DataSide index_validation(const std::string& path, const DataFiles& files) {
    const bool inherits = config_.val_input.empty();
    if (inherits)
      std::tie(config_.val_input, config_.val_target) = std::pair(config_.input, config_.target);
    SideRequest request{request_,
                        files,
                        path,
                        config_.val_input,
                        config_.val_target,
                        config_.val_labels,
                        std::nullopt,
                        config_.memory_budget - sides_.front().memory_bytes};
    request.has_training_names = inherits;
    const bool is_in_training_files = config_.val_path.empty() && config_.val_target_path.empty();
    DataSide side =
        index_one(std::move(request),
                  is_in_training_files ? config_.target_path : config_.val_target_path, 1);
    if (side.names) std::tie(config_.val_input, config_.val_target) = *side.names;
    return side;
  }

  /// `own` is those of `all` the training files that are not validation files.
  void review_overlap(const DataFiles& all, const DataFiles& own, const DataFiles& val_files) {
    DataSide& train = sides_.front();
    const bool is_all = train.is_all_left_out || (own.paths.empty() && !all.paths.empty());
    if (!is_all && own.paths.size() == all.paths.size()) return;
    const auto input_of = [](const DataSide& side) { return side.names ? side.names->first : ""; };
    if (input_of(train) != input_of(sides_.back())) {
      // Other datasets in the same files, unless those files lack the training datasets.
      if (is_all || !refusal_of([&] { train = index_training(all, {}); })) return;
    }
    if (!is_all) {
      train.notes.push_back(
          fmt::format("{} among them {} validation data, and left out",
                      counted(std::ssize(all.paths) - std::ssize(own.paths), "file"),
                      all.paths.size() - own.paths.size() == 1 ? "is" : "are"));
    } else if (all.format->walks_folders
                   ? train.rows < sides_.back().rows && !config_.num_samples
                   : !without_files(world_.all(), val_files, all.paths).paths.empty()) {
      throw AgreedError(
          "all of the training data is among the validation data. Give --val-path only what is not "
          "trained on",
          ExitCode::kBadInput);
    } else {
      train.notes.emplace_back(
          "the validation data is this same data, so its scores are those of rows that were "
          "trained on");
    }
  }

  void review_packing(Json& guesses) {
    if (!keeps_packing_ || std::ranges::none_of(sides_, &DataSide::is_packed)) return;
    if (request_.validates_all && from_release_) {
      throw AgreedError(
          "the data is packed by netCDF's attributes, and the run is from a Stint that took such "
          "numbers as they are stored. Give --raw-values if it trained on packed data, and else "
          "--raw-values=false",
          ExitCode::kBadInput);
    }
    guesses["keeps_packing"] = true;
    sides_.front().upgrades.emplace_back(
        "it keeps netCDF's numbers as they are stored, which a new run would unpack");
  }

  const World& world_;
  const DataRequest& request_;
  const Json& earlier_;
  const Poll& poll_;
  DataConfig& config_;
  Json kept_;
  bool from_release_;
  bool keeps_packing_;
  bool natural_order_;
  std::vector<DataSide> sides_;
};

}  // namespace

const char* side_name(const DataRequest& request, size_t place) {
  // Synthetic data is made as for training, whatever it is used for.
  const bool validates =
      place > 0 || (request.validates_all && request.config.path != kSyntheticPath);
  return validates ? "validation" : "training";
}

std::vector<DataSide> index_sides(const World& world, const DataRequest& request,
                                  const Json& earlier, const Poll& poll, DataConfig& config,
                                  Json& guesses) {
  return Indexer(world, request, earlier, poll, config).index(guesses);
}

}  // namespace stint
