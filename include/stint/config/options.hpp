#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stint/base/json.hpp"
#include "stint/config/train_config.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

/// What a change to an option means for a run that is under way.
enum class Role {
  /// It alters the weights, so a resume refuses it.
  kResult,
  /// A limit, a location or an operational choice.
  kFree,
  /// Free too, and it concerns one launch, so `config.yaml` leaves it out.
  kLaunch,
};

/// One flag, which is also a key of the config file.
struct Option {
  std::string name;
  std::vector<std::string> aliases;
  std::string group;
  /// Stands for the value in the help. Empty for a switch.
  std::string placeholder;
  std::string help;
  Role role;
  /// Takes text, or a list or map of text. A relative path starts at `base`. Throws InputError with
  /// the end of a sentence, such as "must be a number, not 'x'".
  std::function<void(TrainConfig&, const Json& value, const Path& base)> set;
  /// Null if the option is unset. `set` takes any other result back.
  std::function<Json(const TrainConfig&)> get;
};

/// The one table behind the flags, the config file, the help, and the checks on a resume.
const std::vector<Option>& train_options();

/// By name or alias. Null if there is none.
const Option* find_option(std::string_view name);
/// Among the options, and the `known` other names.
std::string nearest_option(std::string_view name, std::vector<std::string> known = {});
/// Keys may be written with `_`.
std::string with_dashes(std::string name);

/// Every option's value, by name.
Json settings_of(const TrainConfig& config);

/// A value as people would write it, for messages and help.
std::string setting_text(const Json& value);

}  // namespace stint
