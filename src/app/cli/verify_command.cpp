#include <fmt/format.h>

#include <ranges>

#include "app/cli/commands.hpp"
#include "base/text.hpp"
#include "checkpoint/recovery.hpp"
#include "checkpoint/store.hpp"
#include "metrics/launch_history.hpp"
#include "preempt/signals.hpp"
#include "run/config_file.hpp"

namespace stint {
namespace {

enum class Verdict { kWhole, kDamaged, kGone };

Verdict report(FileSystem& files, const Path& directory, const std::optional<Position>& expected) {
  const std::string name = directory.filename().string();
  try {
    const Checkpoint checkpoint = verify_checkpoint(files, directory, expected);
    int64_t bytes = 0;
    for (const FileRecord& file : checkpoint.manifest.files) bytes += file.size;
    fmt::print("{}: ok, {}{}\n", name, rounded_size_text(bytes),
               checkpoint.manifest.kept ? ", kept" : "");
    return Verdict::kWhole;
  } catch (const Error& error) {
    if (!files.exists(directory)) return Verdict::kGone;  // A running job has pruned it.
    fmt::print("{}: {}: {}\n", name, error.code() == ExitCode::kFailure ? "DAMAGED" : "UNREADABLE",
               error.what());
    return Verdict::kDamaged;
  }
}

/// Returns how many problems there are.
int64_t verify_run(FileSystem& files, const Path& run) {
  const std::vector<Position> positions = list_checkpoints(files, run);
  int64_t problems = 0;
  for (const Position& position : std::views::reverse(positions)) {
    const Path directory = run / kCheckpointsFolder / position.name();
    if (report(files, directory, position) == Verdict::kDamaged) ++problems;
  }
  for (const char* link : {kLatestLink, kBestLink}) {
    const auto target = files.read_link(run / link);
    if (!target || leads_anywhere(run / link)) continue;
    fmt::print("{}: DAMAGED: it points to {}, which is missing\n", link, target->string());
    ++problems;
  }
  if (positions.empty() && problems == 0) {
    if (!files.exists(run / kConfigFile)) {
      throw InputError(run.string() + " is neither a run directory nor a checkpoint");
    }
    const bool lost = LaunchHistory::read(files, run).has_saved;
    fmt::print("{}\n",
               lost ? "DAMAGED: the run's checkpoints are gone" : "the run has no checkpoint yet");
    if (lost) ++problems;
  }
  return problems;
}

}  // namespace

std::string verify_help() {
  return R"(Usage: stint verify DIR

Checks the size and checksum of every file of every checkpoint in a run directory, or of
one checkpoint. Changes nothing. Exits 3 if anything is damaged.
)";
}

int verify_command(const Arguments& arguments) {
  restore_default_signals();
  if (arguments.size() != 1 || arguments[0].starts_with('-')) {
    throw InputError("give one directory: stint verify DIR");
  }
  if (!is_folder(arguments[0])) throw InputError("no such directory: " + arguments[0]);
  FileSystem& files = posix_file_system();
  const Path path = files.follow_link(arguments[0]);
  const bool whole = is_checkpoint_directory(files, path)
                         ? report(files, path, std::nullopt) == Verdict::kWhole
                         : verify_run(files, path) == 0;
  return whole ? 0 : static_cast<int>(ExitCode::kRunDirectory);
}

}  // namespace stint
