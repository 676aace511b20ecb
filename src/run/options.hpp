#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "io/file_system.hpp"
#include "train/train_config.hpp"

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

/// How an option bears on others. These are bits of one word.
enum Trait : uint32_t {
  /// Naming it in `--allow-change` allows other data on the sides that it is for.
  kNamesData = 1U << 0U,
  /// It decides which rows are for validation.
  kSplits = 1U << 1U,
  /// Only a new run acts on it.
  kOnlyAtStart = 1U << 2U,
  /// Naming it in `--allow-change` makes its resets, even if it has not changed.
  kResetsWhenNamed = 1U << 3U,
};

/// All that a resume knows of an option.
struct ResumeRule {
  ResumeRule(Role own_role, uint32_t own_resets = 0, uint32_t own_traits = 0,
             const char* leader = "")
      : role(own_role), resets(own_resets), traits(own_traits), follows(leader) {}

  Role role;
  /// Bits of `Reset`, for a change that is allowed.
  uint32_t resets;
  uint32_t traits;
  /// An option that it is resolved from. If that changes and is allowed to, so is this one.
  std::string follows;

  /// Bits of `Leeway`: what a change to it does to the data's identity.
  uint32_t leeway = 0;

  ResumeRule with_leeway(uint32_t bits) const {
    ResumeRule rule = *this;
    rule.leeway = bits;
    return rule;
  }

  ResumeRule following(const char* leader) const {
    ResumeRule rule = *this;
    rule.follows = leader;
    return rule;
  }

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

/// One flag, which is also a key of the config file.
struct Option {
  std::string name;
  std::vector<std::string> aliases;
  std::string group;
  /// Stands for the value in the help. Empty for a switch.
  std::string placeholder;
  std::string help;
  ResumeRule resume;
  /// Takes text, or a list or map of text. A relative path starts at `base`. Throws InputError with
  /// the end of a sentence, such as "must be a number, not 'x'".
  std::function<void(TrainConfig&, const Json& value, const Path& base)> set;
  /// Null if the option is unset. `set` takes any other result back.
  std::function<Json(const TrainConfig&)> get;

  /// Whether this value of it is the path of a file or a folder.
  bool is_path(const Json& value) const;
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

/// Only those that were given, which then override a script's own.
Json given_settings_of(const TrainConfig& config);

/// A value as people would write it, for messages and help.
std::string setting_text(const Json& value);

}  // namespace stint
