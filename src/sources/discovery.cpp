#include "sources/discovery.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "base/phase.hpp"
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
  // By itself it passes over a folder that it cannot read.
  const auto gives_up = [](const char* /*folder*/, int error) { return is_passing(error) ? 1 : 0; };
  const int result = ::glob(pattern.c_str(), GLOB_NOSORT, gives_up, &matches);
  if (result == GLOB_ABORTED) fail_with(EIO, "list", pattern);
  if (result != 0) return {};
  return {matches.gl_pathv, matches.gl_pathv + matches.gl_pathc};
}

/// The files of each format. The formats lie in one list, so these are in its order.
using Found = std::map<const Format*, std::vector<Path>>;

void add_file(const Path& path, bool named, Found& found) {
  const Format* claim = format_by_name(path);
  // A broken link with a shard's name is an error, not a file to pass over.
  if (!named && !is_plain_file(path) && (claim == nullptr || is_folder(path))) return;
  if (const Format* format = format_of(path)) return found[format].push_back(path);
  if (!named) return;
  if (is_array_file(path)) {
    throw InputError(fmt::format(
        "{} is not HDF5 or images. For NPY and IDX files, run `stint pack INPUTS TARGETS -o DIR`, "
        "or for tokens give --window",
        path.string()));
  }
  if (path.extension() == ".pt" || path.extension() == ".pth" || path.extension() == ".pkl")
    throw InputError(path.string() +
                     " is a pickle, which Stint never opens: write its tensors to HDF5, with h5py");
  std::string known;
  for (const Format& format : formats()) {
    if (format.is_chosen != nullptr) continue;
    known += (known.empty() ? "" : (&format == &formats().back() ? " or " : ", ")) + format.name;
  }
  throw InputError(fmt::format("{} is not {}. For tokens, give --window", path.string(), known));
}

/// `inventory.txt` has a title line, then `COUNT FILENAME` lines. It tells of a copy that was cut
/// short.
void check_inventory(const Path& folder) {
  const Path inventory = folder / "inventory.txt";
  if (!is_plain_file(inventory)) return;
  const auto lines = split(posix_file_system().read_text(inventory, int64_t{64} << 20U), '\n');
  for (const std::string& line : std::span(lines).subspan(1)) {
    const size_t gap = line.find_first_of(" \t");
    if (gap == std::string::npos || !parse_integer(line.substr(0, gap))) continue;
    const Path name = trim(std::string_view(line).substr(gap));
    if (leads_anywhere(folder / name.filename())) continue;
    throw InputError(fmt::format("{} lists {}, which is missing. Copy it, or take it off the list",
                                 inventory.string(), name.string()));
  }
}

void add_path(const Path& path, bool named, Found& found) {
  if (!is_folder(path)) return add_file(path, named, found);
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

/// The files with the first of the format's extensions that any has. Else all, or with
/// `needs_extension` none.
std::vector<Path> preferred_files(const Format& format, std::vector<Path> paths,
                                  bool needs_extension) {
  std::erase_if(paths, [](const Path& path) {
    return path.filename().native().starts_with('.') || is_folder(path);
  });
  for (const std::string& extension : format.extensions) {
    const auto lacks = [&](const Path& path) {
      return !lower_case(path.native()).ends_with(extension);
    };
    if (std::ranges::all_of(paths, lacks)) continue;
    std::erase_if(paths, lacks);
    return paths;
  }
  return needs_extension ? std::vector<Path>() : paths;
}

void add_chosen(const Format& format, const std::vector<Path>& matches, Found& found) {
  const auto add = [&](const std::vector<Path>& paths) {
    for (const Path& path : paths) found[&format].push_back(path);
  };
  add(preferred_files(format, matches, /*needs_extension=*/false));
  for (const Path& folder : matches) {
    if (!is_folder(folder)) continue;
    std::vector<Path> inside;
    for (const std::string& name : posix_file_system().list(folder))
      inside.push_back(folder / name);
    add(preferred_files(format, inside, /*needs_extension=*/true));
  }
}

DataFiles collect(const std::string& pattern, const DataConfig& config) {
  const auto chosen = std::ranges::find_if(formats(), [&](const Format& format) {
    return format.is_chosen != nullptr && format.is_chosen(config);
  });
  Found found;
  // The part that exists is taken as it is, whatever brackets or braces it holds.
  Path literal = pattern;
  while (literal.has_relative_path() && !leads_anywhere(literal)) literal = literal.parent_path();
  for (const std::string& rest : expand_braces(pattern.substr(literal.native().size()))) {
    const std::string word = literal.native() + rest;
    const bool is_named = leads_anywhere(word);
    const std::vector<Path> matches =
        is_named ? std::vector<Path>{word}
                 : with_retries([&] { return glob_matches(escape_glob(literal) + rest); });
    if (matches.empty()) throw InputError("no such file or folder: " + word);
    if (chosen != formats().end()) {
      add_chosen(*chosen, matches, found);
    } else {
      for (const Path& match : matches) add_path(match, is_named, found);
    }
  }
  if (found.empty() && chosen != formats().end())
    throw InputError(fmt::format("no file in {} ends in one of {}: name the files with a glob",
                                 pattern, short_list(chosen->extensions)));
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

DataFiles find_data_files(const std::vector<std::string>& patterns, const DataConfig& config) {
  try {
    DataFiles files;
    for (const std::string& pattern : patterns) {
      const DataFiles more = collect(pattern, config);
      if (!files.paths.empty() && more.format != files.format)
        throw InputError(fmt::format("{} and {} are not of one format", patterns.front(), pattern));
      files.format = more.format;
      files.paths.insert(files.paths.end(), more.paths.begin(), more.paths.end());
    }
    std::ranges::sort(files.paths, natural_less, [](const Path& path) { return path.string(); });
    files.paths.erase(std::ranges::unique(files.paths).begin(), files.paths.end());
    return files;
  } catch (const std::exception& error) {
    rethrow_if_passing(error);
    throw InputError(error.what());
  }
}

DataFiles find_data_files(const Communicator& ranks, const std::vector<std::string>& patterns,
                          const DataConfig& config) {
  std::string joined;  // The format in one byte, then the paths.
  ranks.agree_patiently([&] {
    if (!ranks.is_root()) return;
    const DataFiles found = find_data_files(patterns, config);
    joined = static_cast<char>(found.format - formats().data());
    for (const Path& path : found.paths) joined += path.native() + '\0';
  });
  joined = ranks.broadcast(joined);
  DataFiles files{&formats()[joined.front()], {}};
  for (size_t start = 1; start < joined.size(); start = joined.find('\0', start) + 1)
    files.paths.emplace_back(&joined[start]);
  return files;
}

DataFiles without_files(const Communicator& ranks, DataFiles files,
                        const std::vector<Path>& others) {
  if (others.empty() || files.paths.empty() || files.format->walks_folders) return files;
  const auto identity_of = [](const Path& path) {
    note_progress();
    const auto stamp = stamp_of(path);
    return stamp ? fmt::format("{} {}", stamp->device, stamp->inode) : path.string();
  };
  std::string is_other;
  ranks.agree_patiently([&] {
    if (!ranks.is_root()) return;
    std::set<std::string> known;
    for (const Path& path : others) known.insert(identity_of(path));
    for (const Path& path : files.paths) is_other += known.contains(identity_of(path)) ? '1' : '0';
  });
  is_other = ranks.broadcast(is_other);
  std::vector<Path> kept;
  for (size_t i = 0; i < files.paths.size(); ++i) {
    if (is_other[i] == '0') kept.push_back(std::move(files.paths[i]));
  }
  return {files.format, std::move(kept)};
}

}  // namespace stint
