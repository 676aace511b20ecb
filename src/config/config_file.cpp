#include "stint/config/config_file.hpp"

#include <nlohmann/json.hpp>

#include "stint/config/options.hpp"
#include "stint/config/yaml.hpp"

namespace stint {
namespace {

constexpr std::string_view kHeading =
    "# Every setting of this run. Stint rewrites this file; it is valid as --config.\n";

}  // namespace

std::string config_file_text(const TrainConfig& config) {
  Json settings = settings_of(config);
  for (const Option& option : train_options()) {
    if (option.role == Role::kLaunch) settings.erase(option.name);
  }
  settings["run-dir"] = ".";  // So the directory can move.
  return std::string(kHeading) + yaml_text(settings);
}

bool is_own_config_file(FileSystem& files, const Path& path) {
  if (files.kind(path) != FileKind::kFile) return false;
  const auto file = files.open(path);
  std::string start(std::min(file->size(), std::ssize(kHeading)), '\0');
  file->read(0, std::as_writable_bytes(std::span(start)));
  return start == kHeading;
}

}  // namespace stint
