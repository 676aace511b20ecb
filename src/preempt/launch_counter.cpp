#include "stint/preempt/launch_counter.hpp"

#include <fmt/format.h>

#include "stint/base/text.hpp"

namespace stint {
namespace {

/// Holds the furthest checkpoint's name and the count of launches that began from it.
constexpr const char* kCounterFile = ".launches";

}  // namespace

void count_launch(FileSystem& files, CheckpointStore& store, const Path& run_directory,
                  int64_t limit) {
  const auto checkpoints = list_checkpoints(files, run_directory);
  const std::string furthest = (checkpoints.empty() ? Position{} : checkpoints.front()).name();
  int64_t failed = 0;
  if (const Path path = run_directory / kCounterFile; files.exists(path)) {
    const auto fields = split(files.read_text(path, 4096), ' ');
    if (fields.front() == furthest) failed = parse_integer(fields.back()).value_or(0);
  }
  if (failed >= limit) {
    clear_launch_count(store);
    throw Error(fmt::format(
        "giving up: {} launches in a row crashed or hung without getting past {} "
        "(--max-failed-launches). Their logs should show why. Run the command again for {} more",
        failed, furthest, limit));
  }
  store.publish(kCounterFile, fmt::format("{} {}\n", furthest, failed + 1));
}

void clear_launch_count(CheckpointStore& store) {
  try {
    store.withdraw(kCounterFile);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The directory was taken over, or its disk failed. Either has been reported.
  }
}

}  // namespace stint
