#include <fmt/ranges.h>

#include "stint/cli/train_flags.hpp"

namespace stint {
namespace {

std::string table_row(const Option& option) {
  std::string value;
  for (const char c : option.placeholder) value += c == '|' ? "\\|" : std::string(1, c);
  const std::string fallback = default_text(option);
  return fmt::format("| `--{}{}{}` | {} | {}{} | {} |\n", option.name, value.empty() ? "" : " ",
                     value, fallback.empty() ? "" : "`" + fallback + "`", option.help,
                     option.aliases.empty()
                         ? ""
                         : fmt::format(". Also `--{}`", fmt::join(option.aliases, "`, `--")),
                     option.role == Role::kResult ? "yes" : "");
}

}  // namespace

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

}  // namespace stint
