#include "run/config_file.hpp"

#include <nlohmann/json.hpp>

#include "run/options.hpp"
#include "run/yaml.hpp"

namespace stint {
namespace {

constexpr std::string_view kHeading =
    "# Every setting of this run. Stint rewrites this file; it is valid as --config.\n";

}  // namespace

std::string config_file_text(const TrainConfig& config) {
  Json settings = settings_of(config);
  for (const Option& option : train_options()) {
    if (option.resume.role == Role::kLaunch) settings.erase(option.name);
  }
  // A relative path, so that the run directory can be moved.
  settings["run-dir"] = ".";
  for (const char* flag : {"model", "eval-model"}) {
    if (is_model_file(setting_text(settings[flag])))
      settings[flag] = copy_name(flag, settings[flag]);
  }
  return own_config_text(settings);
}

std::string own_config_text(const Json& settings) {
  return std::string(kHeading) + yaml_text(settings);
}

std::string copy_name(const std::string& flag, const std::string& file) {
  return flag + Path(file).extension().string();
}

bool is_own_config_file(FileSystem& files, const Path& path) {
  if (files.kind(path) != FileKind::kFile) return false;
  const auto file = files.open(path);
  std::string start(std::min(file->size(), std::ssize(kHeading)), '\0');
  file->read(0, std::as_writable_bytes(std::span(start)));
  return start == kHeading;
}

Json read_own_config(FileSystem& files, const Path& run) {
  const Path path = run / kConfigFile;
  return is_own_config_file(files, path) ? read_yaml_map(path) : Json::object();
}

}  // namespace stint
