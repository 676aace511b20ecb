#include "app/jobs/batch_script.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace stint {

std::string_view srun_script() {
  return
#include "train.sbatch.inc"
      ;
}

std::string_view mpirun_script() {
  return
#include "train-mpirun.sbatch.inc"
      ;
}

std::string shell_quote(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/%@";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(text);
  }
  std::string quoted = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\'') {
      quoted += R"('\'')";
    } else if (byte < ' ' || byte == 0x7f) {
      quoted += fmt::format(R"('$'\x{:02x}'')", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + "'";
}

std::string shell_words(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + shell_quote(word);
  return text;
}

std::string insert_after_header(std::string_view script, const std::string& lines) {
  size_t header_end = 0;
  for (size_t start = 0; start < script.size();) {
    const size_t end = std::min(script.find('\n', start), script.size() - 1) + 1;
    const std::string_view line = trim(script.substr(start, end - start));
    if (!line.empty() && !line.starts_with('#')) break;
    if (start == 0 || line.starts_with("#SBATCH")) header_end = end;
    start = end;
  }
  return fmt::format("{}{}{}", script.substr(0, header_end), lines, script.substr(header_end));
}

std::string array_ranges(const std::vector<size_t>& tasks) {
  std::string text;
  for (size_t first = 0, last = 0; first < tasks.size(); first = ++last) {
    while (last + 1 < tasks.size() && tasks[last + 1] == tasks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", tasks[first]);
    if (last > first) text += fmt::format("-{}", tasks[last]);
  }
  return text;
}

std::optional<std::string> sbatch_option(const std::vector<std::string>& options,
                                         std::string_view name, char letter) {
  const std::string long_form = fmt::format("--{}", name);
  const std::string short_form{'-', letter};
  std::optional<std::string> value;
  for (size_t i = 0; i < options.size(); ++i) {
    const std::string& word = options[i];
    if (word == long_form || word == short_form) {
      value = i + 1 < options.size() ? options[++i] : "";
    } else if (word.starts_with(long_form + "=")) {
      value = word.substr(long_form.size() + 1);
    } else if (word.starts_with(short_form)) {
      value = word.substr(short_form.size());
    }
  }
  return value;
}

std::vector<std::string> script_options(std::string_view script) {
  std::vector<std::string> words;
  for (const std::string& line : split(script, '\n')) {
    if (!line.starts_with("#SBATCH")) continue;
    for (const std::string& word : split(line, ' ')) {
      if (!word.empty()) words.push_back(word);
    }
  }
  return words;
}

bool is_node_range(const std::string& nodes) {
  const auto ends = split(nodes, '-');
  return ends.front() != ends.back() || nodes.find(',') != std::string::npos;
}

}  // namespace stint
