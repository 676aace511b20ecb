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
  /// Relative paths in the map start at the folder of `file`. Those that Stint has written itself
  /// are not expanded.
  void add_map(const Json& map, const Path& file, bool is_users = true);
  void add_flag(const Option& option, const std::string& value);
  void add_words(const Option& option, const std::vector<std::string>& words);

  /// Checks each value, and how they go together.
  TrainConfig build() const;

 private:
  struct Setting {
    Json value;
    Path base;
    /// "--lr", or "run.yaml: lr"
    std::string origin;
    int layer;
    bool expands = false;
  };

  void add(const Option& option, Setting setting);

  std::map<std::string, Setting> settings_;
  int layer_ = 0;
};

}  // namespace stint
