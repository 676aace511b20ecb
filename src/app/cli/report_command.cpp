#include <fmt/format.h>
#include <unistd.h>

#include <set>

#include "app/cli/commands.hpp"
#include "app/report/run_story.hpp"
#include "io/table.hpp"
#include "preempt/signals.hpp"

namespace stint {
namespace {

void write_page(FileSystem& files, const Path& path, const std::string& page) {
  constexpr int64_t kLargestReport = 256 << 20;
  if (files.exists(path) && path.extension() != ".html" &&
      !(is_plain_file(path) && is_report_page(files.read_text(path, kLargestReport)))) {
    throw InputError(path.string() + " exists and is no report: choose another -o");
  }
  files.make_directories(path.parent_path());
  const Path draft =
      path.parent_path() / fmt::format(".{}.{}", path.filename().string(), ::getpid());
  try {
    files.write_text(draft, page);
    files.rename(draft, path);
  } catch (const Error&) {
    files.remove(draft);
    throw;
  }
}

}  // namespace

std::string report_help() {
  return R"(Usage: stint report DIR... [-o FILE]

Writes one HTML page, report.html unless -o names another, that needs no network: curves,
launches, goodput and settings. Several runs, or a sweep's directory, are ranked and overlaid.
)";
}

int report_command(const Arguments& arguments) {
  restore_default_signals();
  FileSystem& files = posix_file_system();
  Path output = "report.html";
  std::vector<Path> runs;
  std::set<Path> seen;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "-o" || *word == "--output") {
      ++word;
      if (word == arguments.end() || word->empty()) throw InputError("-o needs a file");
      output = *word;
    } else if (word->starts_with('-')) {
      throw InputError(fmt::format("unknown flag {}. Did you mean -o FILE?", *word));
    } else {
      for (const Path& run : find_runs(files, *word)) {
        if (seen.insert(real_path(run)).second) runs.push_back(run);
      }
    }
  }
  if (runs.empty())
    throw InputError("give a run's or a sweep's directory: stint report DIR... -o FILE");
  write_page(files, std::filesystem::absolute(output), report_page(read_stories(files, runs)));
  fmt::print("wrote {}\n", printable(output));
  return 0;
}

}  // namespace stint
