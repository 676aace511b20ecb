#include "run/rewind.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "metrics/metrics_log.hpp"

namespace stint {
namespace {

/// Has each flag's value, and the name of the checkpoint that it meant, on lines of their own.
constexpr const char* kRewindsFile = ".rewinds";

std::string rewinds_of(FileSystem& files, const Path& run) {
  return files.exists(run / kRewindsFile) ? files.read_text(run / kRewindsFile, 1 << 20) : "";
}

/// The checkpoint of this run that a path leads to, whether or not it is still there.
std::optional<Position> position_in_run(const Path& run, const Path& path) {
  const Path real = real_path(path / "");
  const Path own = real.has_filename() ? real : real.parent_path();
  if (own.parent_path() != real_path(run / kCheckpointsFolder)) return std::nullopt;
  return Position::parse(own.filename().string());
}

/// Takes a name, a link's name, a step, or a path.
Position position_named(FileSystem& files, const Path& run, const std::string& text) {
  std::optional<Position> position = Position::parse(text);
  if (const auto step = parse_integer(text)) position = Position{*step};
  if (!position)
    position = position_in_run(run, text == kBestLink || text == kLatestLink
                                        ? run / text
                                        : std::filesystem::absolute(text));
  const std::vector<Position> all = list_checkpoints(files, run);
  if (position && std::ranges::count(all, *position) > 0) return *position;
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), &Position::name);
  throw InputError(fmt::format("--rewind-to: {} is no checkpoint of {}, which has {}", text,
                               run.string(), names.empty() ? "none" : short_list(names, 10)));
}

}  // namespace

std::optional<Recovery> plan_rewind(const Communicator& ranks, FileSystem& files,
                                    const TrainConfig& config) {
  const Path run = config.run_dir;
  const std::string name = ranks.from_root([&]() -> std::string {
    const std::vector<std::string> made = split(rewinds_of(files, run), '\n');
    if (std::ranges::count(made, config.rewind_to) > 0) return "";
    const std::string wanted = position_named(files, run, config.rewind_to).name();
    return std::ranges::count(made, wanted) > 0 ? "" : wanted;
  });
  if (name.empty()) {
    log::info("the run has gone back to {} before, so it goes on. To go back again, remove {}",
              config.rewind_to, (run / kRewindsFile).string());
    return std::nullopt;
  }
  Recovery recovery{find_checkpoint(ranks, files, run / kCheckpointsFolder / name, "--rewind-to"),
                    {}};
  const Position target = Position::parse(name).value_or(Position());
  std::vector<Position> later;
  ranks.on_root([&] { later = list_checkpoints(files, run); });
  std::erase_if(later, [&](const Position& position) { return position <= target; });
  recovery.rewound = std::move(later);
  return recovery;
}

bool was_rewound_to(FileSystem& files, const Path& run, const Position& position) {
  return std::ranges::count(split(rewinds_of(files, run), '\n'), position.name()) > 0;
}

void make_rewind(FileSystem& files, CheckpointStore& store, const TrainConfig& config,
                 const Recovery& recovery) {
  if (!recovery.rewound || !recovery.checkpoint) return;
  const Path run = config.run_dir;
  const Manifest& target = recovery.checkpoint->manifest;
  if (files.exists(run / kMetricsFile) && !recovery.rewound->empty()) {
    const std::string copy = fmt::format("metrics-to-{}.jsonl", recovery.rewound->front().name());
    store.publish(copy, *files.open(run / kMetricsFile));
    store.set_aside(copy);
  }
  for (const Position& position : *recovery.rewound)
    store.set_aside(Path(kCheckpointsFolder) / position.name());
  if (!recovery.rewound->empty()) files.sync_directory(run / kSetAsideFolder);
  files.sync_directory(run / kCheckpointsFolder);
  store.point_links_at(target);
  // Last, so that a launch that is killed before this does it all again.
  store.publish(kRewindsFile, fmt::format("{}{}\n{}\n", rewinds_of(files, run), config.rewind_to,
                                          target.position.name()));
  log::info("went back to {}: {} now in {}", target.position.name(),
            counted(std::ssize(*recovery.rewound), "later checkpoint"),
            (run / kSetAsideFolder).string());
}

void check_resume_path(FileSystem& files, const TrainConfig& config, const Checkpoint& latest,
                       const LaunchHistory& history) {
  const std::optional<Position> named = position_in_run(config.run_dir, config.resume);
  if (!named || *named == latest.manifest.position ||
      history.resumed_from.contains(named->name()) || history.resumed_from.contains(config.resume))
    return;
  const bool exists = files.exists(Path(config.run_dir) / kCheckpointsFolder / named->name());
  throw InputError(fmt::format(
      "--resume names {0}{1}, but the run goes on from {2}. To go back, give --rewind-to {0} "
      "instead, which sets the later checkpoints aside. To keep both, give another --run-dir",
      named->name(), exists ? "" : ", which is not there", latest.manifest.position.name()));
}

}  // namespace stint
