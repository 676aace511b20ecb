#include "run/config_builder.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "run/config_file.hpp"
#include "run/path_expansion.hpp"
#include "run/yaml.hpp"
#include "sources/program_sources.hpp"
#include "stint/base/error.hpp"
#include "train/backend.hpp"

namespace stint {
namespace {

constexpr int kFlagLayer = std::numeric_limits<int>::max();
constexpr int64_t kDefaultEpochs = 10;

/// The settings from earlier layers that are dropped when `name` is set to `value`.
std::vector<std::string> displaced_by(const std::string& name, const Json& before,
                                      const Json& value) {
  if (name == "val-path") return {"val-fraction"};
  if (name == "val-fraction")
    return {"val-path", "val-input", "val-target", "val-labels", "val-target-path"};
  if (name == "best-metric" && !before.is_null() && before != value) return {"best-mode"};
  if (name == "model" && !before.is_null() && before != value)
    return {"model-config", "eval-model"};
  const Objective* loss = name == "loss" ? objectives().find(setting_text(value)) : nullptr;
  if (loss != nullptr && loss->is_models_own())
    return {"metrics", "class-weights", "label-smoothing", "target-transform"};
  if (name == "freeze") return {"train-only"};
  if (name == "train-only") return {"freeze"};
  if (name == "grad-accum") return {"global-batch-size"};
  if (name == "data-path" && !before.is_null() &&
      (value == kSyntheticPath) != (before == kSyntheticPath)) {
    return {"val-path", "val-input", "val-target", "num-samples"};
  }
  return {};
}

void check_data(const DataConfig& data) {
  if (data.path.empty()) {
    throw InputError(
        "no data: give --data-path, or a --config that has it. A run's own config.yaml does");
  }
  if (data.val_fraction > 0 && (!data.val_path.empty() || !data.val_input.empty())) {
    throw InputError("validation data is named, and --val-fraction would split some off: give one");
  }
  if (!data.val_labels.empty() && data.val_path.empty())
    throw InputError("--val-labels is for the images of --val-path, which is not given");
  if (!data.val_target_path.empty() && data.val_path.empty())
    throw InputError("--val-target-path is for the inputs of --val-path, which is not given");
  if (!data.target_path.empty() && !data.labels.empty())
    throw InputError("give one of --target-path and --labels");
  if (!data.window && data.val_input.empty() != data.val_target.empty()) {
    throw InputError("to validate on other datasets, give both --val-input and --val-target");
  }
}

void check_tokens(const TrainConfig& config) {
  if (!config.data.window) {
    if (config.data.token_type == "auto") return;
    throw InputError("--token-type needs --window, the number of tokens in a sample");
  }
  if (config.data.path == kSyntheticPath || names_program_source(config.data.path))
    throw InputError("--window is for files of tokens");
  if (objective_of(config.loss).targets == TargetKind::kReal)
    throw InputError(
        fmt::format("tokens are classes, and --loss {} takes real targets: give "
                    "cross-entropy, or `model`",
                    config.loss.name));
  const TrainConfig defaults;
  for (const char* name : {"target", "val-target", "target-path", "val-target-path", "labels",
                           "val-labels", "class-names", "transforms", "val-transforms", "fill"}) {
    if (find_option(name)->get(config) != find_option(name)->get(defaults))
      throw InputError(fmt::format("--{} is not for tokens, which --window reads", name));
  }
}

void check_batch(const TrainConfig& config) {
  const int64_t global = config.global_batch_size.value_or(config.batch_size);
  if (global % config.batch_size != 0) {
    throw InputError(fmt::format("--global-batch-size {} is not a multiple of --batch-size {}",
                                 global, config.batch_size));
  }
  if (config.lanes() > kMostLanes) {
    throw InputError(fmt::format("--global-batch-size {} makes over {} lanes: raise --batch-size",
                                 global, kMostLanes));
  }
}

void check_loss(const TrainConfig& config) {
  const LossConfig& loss = config.loss;
  const Objective& objective = objective_of(loss);
  if (!config.best_metric.starts_with("val_"))
    throw InputError(fmt::format("--best-metric must be val_loss, or val_ and a metric, not '{}'",
                                 config.best_metric));
  const std::vector<std::string>& known = objective.metrics;
  for (const std::string& name : config.reported_metrics()) {
    if (std::ranges::count(known, name) > 0) continue;
    throw InputError(
        fmt::format("--loss {} has no {}: --metrics may be {}, and --best-metric val_loss or val_ "
                    "and one of those",
                    loss.name, name, fmt::join(known, ", ")));
  }
  if (config.best_mode == "auto" && !lower_is_better(config.best_metric))
    throw InputError(fmt::format(
        "the name {} does not tell which way is better: give --best-mode min or --best-mode max",
        config.best_metric));
  if (!loss.class_weights.empty() && !objective.takes("class-weights"))
    throw InputError("--class-weights is for --loss cross-entropy");
  if (loss.ignore_label && !objective.takes("ignore-label"))
    throw InputError(fmt::format(
        "--loss {} takes a mean over all targets, so it cannot follow --ignore-label", loss.name));
  if (loss.label_smoothing > 0 && !objective.takes("label-smoothing"))
    throw InputError("--label-smoothing is for --loss cross-entropy");
  if (loss.target_transform != "none" && !objective.takes("target-transform"))
    throw InputError("--target-transform is for real targets: give a --loss such as mse");
}

void check_allowed_changes(std::vector<std::string>& names) {
  for (std::string& name : names) {
    name = with_dashes(name);
    if (name == "data" || find_option(name) != nullptr) continue;
    throw InputError(fmt::format("--allow-change: there is no setting '{}'. Did you mean '{}'?",
                                 name, nearest_option(name)));
  }
}

}  // namespace

void ConfigBuilder::add_file(const Path& path) {
  add_map(read_yaml_map(path), path, !is_own_config_file(posix_file_system(), path));
}

void ConfigBuilder::add_map(const Json& map, const Path& file, bool is_users) {
  ++layer_;
  std::set<const Option*> seen;
  for (const auto& item : map.items()) {
    const Option* option = find_option(with_dashes(item.key()));
    if (option == nullptr) {
      throw InputError(fmt::format("{}: unknown key '{}'. Did you mean '{}'?", file.string(),
                                   item.key(), nearest_option(with_dashes(item.key()))));
    }
    if (!seen.insert(option).second) {
      throw InputError(fmt::format("{}: {} is given twice", file.string(), option->name));
    }
    add(*option,
        {item.value(), file.parent_path(), file.string() + ": " + item.key(), layer_, is_users});
  }
}

void ConfigBuilder::add_flag(const Option& option, const std::string& value) {
  const auto earlier = settings_.find(option.name);
  const bool adds_up = option.name == "allow-change" && earlier != settings_.end() &&
                       earlier->second.layer == kFlagLayer;
  add(option, {adds_up ? setting_text(earlier->second.value) + "," + value : value, "",
               "--" + option.name, kFlagLayer});
}

void ConfigBuilder::add_words(const Option& option, const std::vector<std::string>& words) {
  add(option, {words, "", "--" + option.name, kFlagLayer});
}

void ConfigBuilder::add(const Option& option, Setting setting) {
  if (setting.value.is_null()) {
    settings_.erase(option.name);
    return;
  }
  const auto earlier = settings_.find(option.name);
  const Json before = earlier != settings_.end() ? earlier->second.value : Json();
  for (const std::string& name : displaced_by(option.name, before, setting.value)) {
    const auto other = settings_.find(name);
    if (other != settings_.end() && other->second.layer < setting.layer) settings_.erase(other);
  }
  settings_.insert_or_assign(option.name, std::move(setting));
}

TrainConfig ConfigBuilder::build() const {
  TrainConfig config;
  find_option("run-dir")->set(config, config.run_dir, "");
  for (const auto& [name, setting] : settings_) {
    try {
      const Option& option = *find_option(name);
      Json value = setting.value;
      if (option.is_path(value) && setting.expands) value = expand_path(value, setting.base);
      if (option.is_path(value) && setting.layer == kFlagLayer) value = expand_home(value);
      option.set(config, value, setting.base);
      config.given.insert(name);
    } catch (const InputError& error) {
      throw InputError(setting.origin + " " + error.what());
    }
  }
  // The rest can only be judged together with the script's own settings.
  if (config.is_script() && config.model.name != kScriptModel) return config;
  if (!config.is_script() || !config.data.path.empty()) check_data(config.data);
  check_tokens(config);
  // Windows that lie between the training windows would share their documents.
  if (config.data.window && !config.given.contains("split-by")) config.data.split_by = "tail";
  check_batch(config);
  check_allowed_changes(config.allow_change);
  if (!config.model.eval_file.empty() &&
      !(config.model.name.ends_with(".pt2") && config.model.eval_file.ends_with(".pt2")))
    throw InputError("--eval-model and --model must both be .pt2 files");
  if (registered_backend() && !config.is_script())
    config.model.options = backend_spec().resolve_options(config.model);
  config.optimizer = with_defaults(config.optimizer);
  check_loss(config);
  if (!config.epochs && !config.max_steps && !config.max_run_time && !config.patience) {
    config.epochs = kDefaultEpochs;
  }
  return config;
}

}  // namespace stint
