#include "sources/discovery.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/text.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

constexpr size_t kMostExpansions = 1'000'000;

void check_expansions(size_t count) {
  if (count > kMostExpansions) {
    throw InputError(fmt::format("a brace range names more than {} files", kMostExpansions));
  }
}

/// The choices that the inside of one pair of braces offers. None if it is plain text.
std::vector<std::string> choices_of(const std::string& inside) {
  if (inside.find(',') != std::string::npos) return split(inside, ',');
  const auto ends = split(inside, '.');
  if (ends.size() != 3 || !ends[1].empty()) return {};
  const int64_t first = parse_integer(ends[0]).value_or(-1);
  const int64_t last = parse_integer(ends[2]).value_or(-1);
  if (first < 0 || last < first) return {};
  check_expansions(last - first);
  const size_t width = ends[0].size() > 1 && ends[0][0] == '0' ? ends[0].size() : 1;
  std::vector<std::string> choices;
  for (int64_t i = 0; i <= last - first; ++i) {
    choices.push_back(fmt::format("{:0{}}", first + i, width));
  }
  return choices;
}

std::string escape_glob(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::vector<Path> glob_matches(const std::string& pattern) {
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&matches, ::globfree);
  if (::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &matches) != 0) return {};
  return {matches.gl_pathv, matches.gl_pathv + matches.gl_pathc};
}

/// The files of each format. The formats lie in one list, so these are in its order.
using Found = std::map<const Format*, std::vector<Path>>;

void add_file(const Path& path, bool named, Found& found) {
  const Format* claim = format_by_name(path);
  // A broken link with a shard's name is an error, not a file to pass over.
  if (!named && !std::filesystem::is_regular_file(path) &&
      (claim == nullptr || std::filesystem::is_directory(path)))
    return;
  if (const Format* format = format_of(path)) return found[format].push_back(path);
  if (!named) return;
  if (is_array_file(path)) {
    throw InputError(fmt::format(
        "{} is not HDF5 or images. For NPY and IDX files, run `stint pack INPUTS TARGETS -o DIR`",
        path.string()));
  }
  std::string known;
  for (const Format& format : formats())
    known += (known.empty() ? "" : (&format == &formats().back() ? " or " : ", ")) + format.name;
  throw InputError(path.string() + " is not " + known);
}

/// `inventory.txt` has a title line, then `COUNT FILENAME` lines. It tells of a copy that was cut
/// short.
void check_inventory(const Path& folder) {
  const Path inventory = folder / "inventory.txt";
  if (!std::filesystem::is_regular_file(inventory)) return;
  const auto lines = split(posix_file_system().read_text(inventory, int64_t{64} << 20U), '\n');
  for (const std::string& line : std::span(lines).subspan(1)) {
    const size_t gap = line.find_first_of(" \t");
    if (gap == std::string::npos || !parse_integer(line.substr(0, gap))) continue;
    const Path name = trim(std::string_view(line).substr(gap));
    if (std::filesystem::exists(folder / name.filename())) continue;
    throw InputError(fmt::format("{} lists {}, which is missing. Copy it, or take it off the list",
                                 inventory.string(), name.string()));
  }
}

void add_path(const Path& path, bool named, Found& found) {
  if (!std::filesystem::is_directory(path)) return add_file(path, named, found);
  check_inventory(path);
  for (const std::string& name : posix_file_system().list(path)) {
    const Format* claim = format_by_name(name);
    if (!name.starts_with('.') && (claim == nullptr || !claim->walks_folders))
      add_file(path / name, false, found);
  }
  for (const Format& format : formats()) {
    if (format.walks_folders) found[&format].push_back(path);
  }
}

DataFiles collect(const std::string& pattern) {
  Found found;
  // The part that exists is taken as it is, whatever brackets or braces it holds.
  Path literal = pattern;
  while (literal.has_relative_path() && !std::filesystem::exists(literal))
    literal = literal.parent_path();
  for (const std::string& rest : expand_braces(pattern.substr(literal.native().size()))) {
    const std::string word = literal.native() + rest;
    if (std::filesystem::exists(word)) {
      add_path(word, true, found);
      continue;
    }
    const std::vector<Path> matches = glob_matches(escape_glob(literal) + rest);
    if (matches.empty()) throw InputError("no such file or folder: " + word);
    for (const Path& match : matches) add_path(match, false, found);
  }
  if (found.empty()) throw InputError("no HDF5 files, archives or images in " + pattern);
  return {found.begin()->first, std::move(found.begin()->second)};
}

}  // namespace

std::vector<std::string> expand_braces(const std::string& pattern) {
  std::vector<std::string> words{""};
  size_t done = 0;
  for (size_t close = pattern.find('}'); close != std::string::npos;
       close = pattern.find('}', close + 1)) {
    const size_t open = pattern.rfind('{', close);
    if (open == std::string::npos || open < done) continue;
    const auto choices = choices_of(pattern.substr(open + 1, close - open - 1));
    if (choices.empty()) continue;
    check_expansions(words.size() * choices.size());
    std::vector<std::string> longer;
    for (const std::string& word : words) {
      for (const std::string& choice : choices) {
        longer.push_back(fmt::format("{}{}{}", word, pattern.substr(done, open - done), choice));
      }
    }
    words = std::move(longer);
    done = close + 1;
  }
  for (std::string& word : words) word += pattern.substr(done);
  return words;
}

DataFiles find_data_files(const std::vector<std::string>& patterns) {
  try {
    DataFiles files;
    for (const std::string& pattern : patterns) {
      const DataFiles more = collect(pattern);
      if (!files.paths.empty() && more.format != files.format)
        throw InputError(fmt::format("{} and {} are not of one format", patterns.front(), pattern));
      files.format = more.format;
      files.paths.insert(files.paths.end(), more.paths.begin(), more.paths.end());
    }
    std::ranges::sort(files.paths, natural_less, [](const Path& path) { return path.string(); });
    files.paths.erase(std::ranges::unique(files.paths).begin(), files.paths.end());
    return files;
  } catch (const std::exception& error) {
    throw InputError(error.what());
  }
}

DataFiles find_data_files(const Communicator& ranks, const std::vector<std::string>& patterns) {
  std::string joined;  // The format in one byte, then the paths.
  ranks.agree_patiently([&] {
    if (!ranks.is_root()) return;
    const DataFiles found = find_data_files(patterns);
    joined = static_cast<char>(found.format - formats().data());
    for (const Path& path : found.paths) joined += path.native() + '\0';
  });
  joined = ranks.broadcast(joined);
  DataFiles files{&formats()[joined.front()], {}};
  for (size_t start = 1; start < joined.size(); start = joined.find('\0', start) + 1)
    files.paths.emplace_back(&joined[start]);
  return files;
}

}  // namespace stint
