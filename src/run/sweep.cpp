#include "run/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/checksum.hpp"
#include "run/path_expansion.hpp"
#include "run/yaml.hpp"

namespace stint {
namespace {

[[noreturn]] void refuse(const Path& file, const std::string& problem) {
  throw InputError(fmt::format("{}: {}", file.string(), problem));
}

/// The last key varies fastest.
std::vector<Json> expand_grid(const Path& file, const Json& grid) {
  if (!grid.is_object() || grid.empty())
    refuse(file, "`grid` must map settings to lists of values");
  std::vector<Json> runs{Json::object()};
  size_t bytes = 0;
  for (const auto& item : grid.items()) {
    const Json values = item.value().is_array() ? item.value() : Json::array({item.value()});
    if (values.empty()) refuse(file, fmt::format("`grid` has no values for {}", item.key()));
    if (runs.size() * values.size() > Sweep::kMostRuns) {
      refuse(file, fmt::format("the grid has over {} runs", Sweep::kMostRuns));
    }
    constexpr size_t kMostBytes = size_t{32} << 20U;
    bytes += json_text(values).size() / values.size();
    if (runs.size() * values.size() * bytes > kMostBytes)
      refuse(file, "the grid's runs take over the limit of 32 MiB");
    std::vector<Json> longer;
    for (const Json& run : runs) {
      for (const Json& value : values) longer.emplace_back(run)[item.key()] = value;
    }
    runs = std::move(longer);
  }
  return runs;
}

std::vector<Json> overrides_of(const Path& file, const Json& sweep) {
  for (const auto& item : sweep.items()) {
    if (item.key() == "base" || item.key() == "grid" || item.key() == "runs") continue;
    refuse(file,
           fmt::format("unknown key '{}'. A sweep has `base`, and `grid` or `runs`", item.key()));
  }
  if (sweep.contains("grid") == sweep.contains("runs"))
    refuse(file, "give one of `grid` and `runs`");
  if (sweep.contains("grid")) return expand_grid(file, sweep["grid"]);
  const Json& runs = sweep["runs"];
  if (!runs.is_array() || runs.empty() || runs.size() > Sweep::kMostRuns ||
      !std::ranges::all_of(runs, &Json::is_object)) {
    refuse(file,
           fmt::format("`runs` must be a list of 1 to {} maps of settings", Sweep::kMostRuns));
  }
  return {runs.begin(), runs.end()};
}

/// One spelling per value, so `1e-3` and `0.001` are one run. A path stays as it was written, so
/// that the sweep can move.
std::string value_text(const Option& option, const Json& written, const TrainConfig& config) {
  if (written.is_null()) return setting_text(written);
  const bool is_as_written =
      option.placeholder != "DIR" && (option.is_path(written) || option.placeholder == "PATH");
  return setting_text(is_as_written ? written : option.get(config));
}

std::string folder_name(const std::map<std::string, std::string>& values) {
  constexpr size_t kLongest = 120;
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.+-";
  std::string name;
  bool exact = true;
  for (const auto& [key, value] : values) {
    name += (name.empty() ? "" : ",") + key + "=";
    for (const char c : value) {
      const bool plain = kPlain.find(c) != std::string_view::npos;
      exact = exact && plain;
      if (plain || !(name.ends_with('_') || name.ends_with('='))) name += plain ? c : '_';
    }
    if (name.ends_with('_')) name.pop_back();
  }
  if (exact && name.size() <= kLongest) return name.empty() ? "base" : name;
  // Something was left out, so a hash of the whole keeps different runs apart.
  Checksum whole;
  for (const auto& [key, value] : values)
    whole.add(bytes_of(fmt::format("{}={}{}", key, value, '\0')));
  return fmt::format("{}_{:.10}", name.substr(0, kLongest), whole.hex());
}

}  // namespace

void TrainFlags::add_flags_to(ConfigBuilder& builder) const {
  for (const auto& [option, value] : flags) builder.add_flag(*option, value);
  if (!script_arguments.empty()) builder.add_words(*find_option("script-args"), script_arguments);
}

TrainConfig TrainFlags::build(ConfigBuilder builder) const {
  for (const Path& file : config_files) builder.add_file(file);
  add_flags_to(builder);
  return builder.build();
}

Sweep::Sweep(const Path& file, TrainFlags flags) : file_(file), flags_(std::move(flags)) {
  const Json sweep = read_yaml_map(file);
  const std::vector<Json> runs = overrides_of(file, sweep);
  const Json base = sweep.value("base", Json());
  if (base.is_array()) refuse(file, "`base` must be a config file's path, or a map of settings");
  if (base.is_object()) base_.add_map(base, file);
  if (base.is_string()) base_.add_file(file.parent_path() / expand_path(base, file.parent_path()));
  for (const Path& config : flags_.config_files) base_.add_file(config);

  std::set<std::string> names;
  for (const Json& overrides : runs) {
    add_run(overrides);
    if (!names.insert(runs_.back().name).second) {
      refuse(file, fmt::format("the run {} is there twice", runs_.back().name));
    }
  }
}

void Sweep::add_run(const Json& overrides) {
  runs_.push_back({overrides, ""});
  const TrainConfig resolved = config(runs_.size() - 1);
  std::map<std::string, std::string> values;
  for (const auto& item : overrides.items()) {
    const Option& option = *find_option(with_dashes(item.key()));
    if (option.name == "run-dir") {
      refuse(file_, "a run cannot set run-dir: each gets a folder under the sweep's --run-dir");
    }
    if (std::ranges::any_of(flags_.flags,
                            [&](const auto& flag) { return flag.first == &option; })) {
      refuse(file_, fmt::format("the sweep varies {0}, so --{0} cannot be given too", option.name));
    }
    values[option.name] = value_text(option, item.value(), resolved);
  }
  runs_.back().name = folder_name(values);
  // A release named such a run after its model's whole path.
  if (values.contains("model") && is_model_file(resolved.model.name)) {
    values["model"] = resolved.model.name;
    const std::string released = folder_name(values);
    if (is_folder(Path(resolved.run_dir) / released)) runs_.back().name = released;
  }
}

TrainConfig Sweep::config(size_t run) const {
  ConfigBuilder builder = base_;
  builder.add_map(runs_.at(run).overrides, file_);
  flags_.add_flags_to(builder);
  TrainConfig config = builder.build();
  config.run_dir = Path(config.run_dir) / runs_[run].name;
  config.given.insert("run-dir");
  if (!config.log_dir.empty()) config.log_dir = Path(config.log_dir) / runs_[run].name;
  return config;
}

}  // namespace stint
