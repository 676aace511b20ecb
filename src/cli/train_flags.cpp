#include "stint/cli/train_flags.hpp"

#include <fmt/ranges.h>
#include <cxxopts.hpp>

namespace stint {
namespace {

constexpr const char* kUnlisted = "unlisted";

std::string help_of(const Option& option, const Json& fallback) {
  std::string help = option.help;
  if (option.placeholder.find('|') != std::string::npos) help += ": " + option.placeholder;
  if (!option.aliases.empty())
    help += fmt::format(" (also --{})", fmt::join(option.aliases, ", --"));
  if (!fallback.is_null() && !fallback.is_boolean() && !fallback.is_object()) {
    help += fmt::format(" [{}]", fallback.is_array() ? fmt::format("{},{}", json_text(fallback[0]),
                                                                   json_text(fallback[1]))
                                                     : setting_text(fallback));
  }
  return help;
}

cxxopts::Options make_parser() {
  cxxopts::Options parser("stint train",
                          "Start, resume or recover a run: the same command does all three.");
  parser.custom_help("[--config FILE] [flags]").set_width(100).allow_unrecognised_options();
  parser.add_options()("config", "YAML file whose keys are these flags' names; flags win",
                       cxxopts::value<std::string>(), "FILE");
  for (const Option& option : train_options()) {
    const auto value = [&]() -> std::shared_ptr<const cxxopts::Value> {
      return option.placeholder.empty() ? cxxopts::value<bool>() : cxxopts::value<std::string>();
    };
    const bool is_choice = option.placeholder.find('|') != std::string::npos;
    parser.add_options(option.group)(option.name, help_of(option, option.get(TrainConfig{})),
                                     value(), is_choice ? "NAME" : option.placeholder);
    for (const std::string& alias : option.aliases)
      parser.add_options(kUnlisted)(alias, "", value());
  }
  return parser;
}

[[noreturn]] void refuse_word(const std::string& word) {
  if (!word.starts_with('-')) {
    throw InputError(
        fmt::format("unexpected argument '{}'. Every value follows a flag, and a glob or brace "
                    "range needs quotes",
                    word));
  }
  const std::string flag = word.substr(0, word.find('='));
  const std::string name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
  throw InputError(fmt::format("unknown flag {}. Did you mean --{}?", flag, nearest_option(name)));
}

std::vector<cxxopts::KeyValue> parse(const Arguments& arguments) {
  std::vector<const char*> words{"stint train"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  try {
    const auto result = make_parser().parse(static_cast<int>(words.size()), words.data());
    for (const cxxopts::KeyValue& flag : result.arguments()) {
      if (flag.value().starts_with("--")) throw InputError("--" + flag.key() + " needs a value");
    }
    if (!result.unmatched().empty()) {
      // The parser cuts `-lr` into letters; the user is shown what they wrote.
      const std::string& first = result.unmatched().front();
      const auto whole =
          std::ranges::find_if(arguments, [&](auto& word) { return word.starts_with(first); });
      refuse_word(first.starts_with('-') && whole != arguments.end() ? *whole : first);
    }
    return result.arguments();
  } catch (const cxxopts::exceptions::missing_argument&) {
    throw InputError(arguments.back() + " needs a value");
  } catch (const cxxopts::exceptions::exception& error) {
    throw InputError(error.what());
  }
}

}  // namespace

ConfigBuilder read_train_flags(const Arguments& arguments) {
  const std::vector<cxxopts::KeyValue> flags = parse(arguments);
  ConfigBuilder builder;
  for (const cxxopts::KeyValue& flag : flags) {
    if (flag.key() == "config") builder.add_file(flag.value());
  }
  for (const cxxopts::KeyValue& flag : flags) {
    if (const Option* option = find_option(flag.key())) builder.add_flag(*option, flag.value());
  }
  return builder;
}

std::string train_help() {
  std::vector<std::string> groups{""};
  for (const Option& option : train_options()) {
    if (option.group != groups.back()) groups.push_back(option.group);
  }
  return make_parser().help(groups) +
         "\nDefaults are in brackets. A TIME is 90s, 15m, 2.5h or 1-12:00:00; a SIZE is 512M or "
         "4G.\n"
         "\nExamples:\n"
         "  stint train --data-path synthetic --run-dir runs/first\n"
         "  mpirun -n 4 stint train --config recipes/mlp.yaml --run-dir runs/mlp\n"
         "\nExit codes: 0 finished; 75 stopped or hung, so run it again; 2 bad flags, config or "
         "data;\n"
         "3 the run directory is in use or has no usable checkpoint; 4 diverged; 1 anything "
         "else.\n";
}

}  // namespace stint
