#include "app/cli/train_flags.hpp"

#include <cxxopts.hpp>
#include <fmt/ranges.h>

#include "base/environment.hpp"
#include "run/yaml.hpp"

namespace stint {
namespace {

constexpr const char* kUnlisted = "unlisted";

const std::vector<OwnFlag> kSweepFlags{
    {"sweep", "FILE", "Train one run of this sweep, in its folder under --run-dir"},
    {"sweep-task", "N", "Which run, from 0; else Slurm's array task"}};

/// Empty if the option has no default, or is a switch.
std::string default_text(const Option& option) {
  const Json value = option.get(TrainConfig{});
  return value.is_array() || value.is_string() || value.is_number() ? setting_text(value) : "";
}

std::string table_row(const Option& option) {
  std::string value;
  for (const char c : option.placeholder) value += c == '|' ? "\\|" : std::string(1, c);
  const std::string fallback = default_text(option);
  return fmt::format("| `--{}{}{}` | {} | {}{} | {} |\n", option.name, value.empty() ? "" : " ",
                     value, fallback.empty() ? "" : "`" + fallback + "`", option.help,
                     option.aliases.empty()
                         ? ""
                         : fmt::format(". Also `--{}`", fmt::join(option.aliases, "`, `--")),
                     option.resume.role == Role::kResult ? "yes" : "");
}

std::string help_of(const Option& option) {
  std::string help = option.help;
  if (option.placeholder.find('|') != std::string::npos) help += ": " + option.placeholder;
  if (!option.aliases.empty())
    help += fmt::format(" (also --{})", fmt::join(option.aliases, ", --"));
  const std::string fallback = default_text(option);
  if (fallback.empty()) return help;
  return fallback.starts_with('[') ? help + " " + fallback : help + " [" + fallback + "]";
}

void add_flags(cxxopts::Options& parser, const std::vector<OwnFlag>& own) {
  const auto add = [&](const std::string& group, const OwnFlag& flag) {
    const bool is_choice = flag.placeholder.find('|') != std::string::npos;
    parser.add_options(group)(
        flag.name, flag.help,
        flag.placeholder.empty() ? cxxopts::value<bool>() : cxxopts::value<std::string>(),
        is_choice ? "NAME" : flag.placeholder);
  };
  parser.set_width(100).allow_unrecognised_options();
  add("", {"config", "FILE", "YAML file whose keys are the train flags' names; flags win"});
  for (const OwnFlag& flag : own) add("", flag);
  for (const Option& option : train_options()) {
    add(option.group, {option.name, option.placeholder, help_of(option)});
    for (const std::string& alias : option.aliases) add(kUnlisted, {alias, option.placeholder, ""});
  }
}

[[noreturn]] void refuse_word(const std::string& word, const std::vector<OwnFlag>& own) {
  if (!word.starts_with('-')) {
    throw InputError(
        fmt::format("unexpected argument '{}'. Every value follows a flag, and a glob or brace "
                    "range needs quotes",
                    word));
  }
  const std::string flag = word.substr(0, word.find('='));
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  std::vector<std::string> others{"config", "help"};
  for (const OwnFlag& other : own) others.push_back(other.name);
  throw InputError(
      fmt::format("unknown flag {}. Did you mean --{}?", flag, nearest_option(name, others)));
}

std::vector<cxxopts::KeyValue> parse(const Arguments& arguments, const std::vector<OwnFlag>& own) {
  std::vector<const char*> words{"stint"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  cxxopts::Options parser("stint");
  add_flags(parser, own);
  try {
    const auto result = parser.parse(static_cast<int>(words.size()), words.data());
    for (const cxxopts::KeyValue& flag : result.arguments()) {
      if (flag.value().starts_with("--") && !flag.key().ends_with("args"))
        throw InputError("--" + flag.key() + " needs a value");
    }
    if (!result.unmatched().empty()) {
      // The parser cuts `-lr` into letters; the user is shown what they wrote.
      const std::string& first = result.unmatched().front();
      const auto whole =
          std::ranges::find_if(arguments, [&](auto& word) { return word.starts_with(first); });
      refuse_word(first.starts_with('-') && whole != arguments.end() ? *whole : first, own);
    }
    return result.arguments();
  } catch (const cxxopts::exceptions::missing_argument&) {
    throw InputError(arguments.back() + " needs a value");
  } catch (const cxxopts::exceptions::exception& error) {
    throw InputError(error.what());
  }
}

}  // namespace

std::optional<std::string> ParsedFlags::text(const std::string& name) const {
  return own.contains(name) ? std::optional(own.at(name)) : std::nullopt;
}

std::optional<int64_t> ParsedFlags::integer(const std::string& name, int64_t least) const {
  if (!own.contains(name)) return std::nullopt;
  const auto value = parse_integer(own.at(name));
  if (value >= least) return value;
  throw InputError(fmt::format("--{} must be a whole number of {} or more, not '{}'", name, least,
                               own.at(name)));
}

Arguments::const_iterator find_script(const Arguments& arguments) {
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (word->ends_with(".py") && !word->starts_with('-')) return word;
    if (!word->starts_with("--") || word + 1 == arguments.end()) continue;
    const Option* option = find_option(word->substr(2));
    if (option != nullptr && !option->placeholder.empty()) ++word;
  }
  return arguments.end();
}

bool names_script(const Arguments& arguments) {
  if (find_script(arguments) != arguments.end()) return true;
  // By the files' own keys: reading them as settings would fix the list of models too early.
  const auto has_script = [](const Json& map) {
    return map.is_object() && (!map.value("script-path", Json()).is_null() ||
                               map.value("model", Json()) == kScriptModel);
  };
  bool found = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string flag = arguments[i].substr(0, arguments[i].find('='));
    found |= flag == "--script-path";
    if (flag != "--config" && flag != "--sweep") continue;
    failure_of([&] {
      const Path file =
          flag == arguments[i] ? arguments.at(i + 1) : arguments[i].substr(flag.size() + 1);
      const Json map = is_plain_file(file) ? read_yaml_map(file) : Json::object();
      found |= has_script(map) || has_script(map.value("base", Json()));
    });
  }
  return found;
}

ParsedFlags parse_flags(const Arguments& arguments, const std::vector<OwnFlag>& own) {
  ParsedFlags parsed;
  const auto script = find_script(arguments);
  if (script != arguments.end()) {
    parsed.train.flags.emplace_back(find_option("script-path"), *script);
    parsed.train.script_arguments = {script + 1, arguments.end()};
  }
  for (const cxxopts::KeyValue& flag : parse({arguments.begin(), script}, own)) {
    if (flag.key() == "config") {
      parsed.train.config_files.emplace_back(flag.value());
    } else if (const Option* option = find_option(flag.key())) {
      parsed.train.flags.emplace_back(option, flag.value());
    } else {
      parsed.own[flag.key()] = flag.value();
    }
  }
  return parsed;
}

std::string flags_help(const std::string& command, const std::string& usage,
                       const std::string& summary, const std::vector<OwnFlag>& own,
                       bool with_train_flags) {
  cxxopts::Options parser("stint " + command, summary);
  add_flags(parser.custom_help(usage), own);
  std::vector<std::string> groups{""};
  for (const Option& option : train_options()) {
    if (with_train_flags && option.group != groups.back()) groups.push_back(option.group);
  }
  return parser.help(groups);
}

std::string train_flag_tables() {
  std::string text;
  std::string group;
  for (const Option& option : train_options()) {
    if (std::exchange(group, option.group) != option.group)
      text +=
          fmt::format("\n### {}\n\n| Flag | Default | Does | Fixed |\n|---|---|---|---|\n", group);
    text += table_row(option);
  }
  return text;
}

TrainConfig read_train_config(const Arguments& arguments) {
  const ParsedFlags flags = parse_flags(arguments, kSweepFlags);
  const auto file = flags.text("sweep");
  std::optional<int64_t> task = flags.integer("sweep-task", 0);
  if (!file && task) throw InputError("--sweep-task needs --sweep");
  if (!file) return flags.train.build();

  const Sweep sweep(*file, flags.train);
  if (!task) task = environment_integer("SLURM_ARRAY_TASK_ID");
  if (task && *task >= 0 && *task < std::ssize(sweep)) return sweep.config(*task);
  throw InputError(fmt::format(
      "{0} has {1}: submit it with --array=0-{2}, or choose one with --sweep-task 0 to {2}", *file,
      counted(std::ssize(sweep), "run"), sweep.size() - 1));
}

std::string train_help() {
  return flags_help("train", "[--config FILE] [flags] [SCRIPT.py [args]]",
                    "Start, resume or recover a run: the same command does all three.", kSweepFlags,
                    /*with_train_flags=*/true) +
         R"(
Defaults are in brackets. A TIME is 90s, 15m, 2.5h or 1-12:00:00; a SIZE is 512M or 4G.

Examples:
  stint train --data-path synthetic --run-dir runs/first
  stint train --ranks 4 --config recipes/mlp.yaml --run-dir runs/mlp
  stint train --ranks 2 --run-dir runs/own examples/train.py

Exit codes: 0 finished; 75 stopped or hung, so run it again; 2 bad flags, config or data;
3 the run directory is in use or has no usable checkpoint; 4 diverged; 1 anything else.
)";
}

}  // namespace stint
