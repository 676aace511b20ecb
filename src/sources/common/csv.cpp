#include "sources/common/csv.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

std::vector<Row> rows_of(std::string_view text, char separator) {
  std::vector<Row> rows{{""}};
  bool quoted = false;
  const auto end_cell = [&] { rows.back().back() = trim(rows.back().back()); };
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    std::string& cell = rows.back().back();
    if (quoted && c == '"' && text.substr(i + 1).starts_with('"')) {
      cell += text[i++];
    } else if (c == '"' && (quoted || trim(cell).empty())) {
      quoted = !quoted;
    } else if (quoted || (c != separator && c != '\n' && c != '\r')) {
      cell += c;
    } else {
      end_cell();
      c == separator ? rows.back().push_back("") : rows.push_back({""});
    }
  }
  end_cell();
  std::erase_if(rows, [](const Row& row) { return std::ranges::all_of(row, &std::string::empty); });
  return rows;
}

/// The one that parts the most of the first rows, and of those the rarest in names and numbers.
char separator_of(std::string_view text) {
  const auto parted = [start = text.substr(0, 1 << 16)](char separator) {
    return std::ranges::count_if(rows_of(start, separator),
                                 [](const Row& row) { return row.size() > 1; });
  };
  const char usual = std::ranges::max(std::string_view("\t;,"), {}, parted);
  return parted(usual) > 0 ? usual : ' ';
}

}  // namespace

std::vector<Row> read_csv(const Path& path) {
  constexpr int64_t kLargest = int64_t{1} << 30U;
  const auto file = open_input(path);
  if (file->size() > kLargest) throw InputError(path.string() + " is over the limit of 1 GiB");
  std::string all(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span(all)));
  if (all.find('\0') != std::string::npos)
    throw InputError(path.string() + " is not text in UTF-8: save it as \"CSV UTF-8\"");
  const std::string_view text = without_byte_order_mark(all);
  return rows_of(text, separator_of(text));
}

std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace stint
