#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>

#include "run/options.hpp"

namespace stint {

/// Gathers settings from config files and flags. A later one replaces an earlier one whole. Every
/// method throws InputError, saying where the setting came from.
class ConfigBuilder {
 public:
  void add_file(const Path& path);
  /// Relative paths in the map start at the folder of `file`.
  void add_map(const Json& map, const Path& file);
  void add_flag(const Option& option, const std::string& value);

  /// Checks each value, and how they go together.
  TrainConfig build() const;

 private:
  struct Setting {
    Json value;
    Path base;
    /// "--lr", or "run.yaml: lr"
    std::string origin;
    int layer;
  };

  void add(const Option& option, Setting setting);

  std::map<std::string, Setting> settings_;
  int layer_ = 0;
};

}  // namespace stint
