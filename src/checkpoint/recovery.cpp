#include "checkpoint/recovery.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/text.hpp"
#include "checkpoint/store.hpp"

namespace stint {
namespace {

Manifest read_manifest(FileSystem& files, const Path& directory,
                       const std::optional<Position>& expected) {
  try {
    Manifest manifest = Manifest::read(files, directory);
    if (expected && manifest.position != *expected) {
      throw Error("its manifest belongs to " + manifest.position.name());
    }
    return manifest;
  } catch (const NewerFormatError& error) {
    throw NewerFormatError(fmt::format("cannot read {}: {}", directory.string(), error.what()));
  }
}

/// Damage arrives as an AgreedError with the code kFailure.
Checkpoint verify_together(const Communicator& ranks, FileSystem& files, const Path& directory,
                           const std::optional<Position>& expected) {
  const Manifest manifest = Manifest::parse(
      ranks.from_root([&] { return read_manifest(files, directory, expected).text(); }));
  ranks.agree_patiently([&] {
    for (size_t i = ranks.rank(); i < manifest.files.size(); i += ranks.size()) {
      manifest.files[i].verify(files, directory);
    }
  });
  return {directory, manifest};
}

std::vector<Position> share_listing(const Communicator& ranks, FileSystem& files, const Path& run) {
  const std::string names = ranks.from_root([&] {
    std::string text;
    for (const Position& position : list_checkpoints(files, run)) text += position.name() + ' ';
    return text;
  });
  std::vector<Position> positions;
  for (const std::string& name : split(names, ' ')) {
    if (const auto position = Position::parse(name)) positions.push_back(*position);
  }
  return positions;
}

/// An empty directory with a checkpoint's name is no sign that the run ever saved. `latest` is one.
void refuse_if_run_has_saved(FileSystem& files, const Path& run,
                             const std::vector<Damage>& damaged) {
  std::string evidence;
  for (const Damage& damage : damaged) {
    const Path directory = run / kCheckpointsFolder / damage.position.name();
    if (files.kind(directory) == FileKind::kDirectory && files.list(directory).empty()) continue;
    evidence += fmt::format("\n  {}: {}", damage.position.name(), damage.problem);
  }
  if (evidence.empty() && files.exists(run / kLatestLink)) {
    evidence = fmt::format("\n  it has `{}`, but nothing in {}/", kLatestLink, kCheckpointsFolder);
  }
  if (evidence.empty()) return;
  throw RunDirectoryError(
      fmt::format("no checkpoint in {} is usable. Restore one from a copy, or start again in "
                  "another --run-dir:{}",
                  run.string(), evidence));
}

}  // namespace

bool is_checkpoint_directory(FileSystem& files, const Path& directory) {
  return files.exists(directory / kManifestFile) || Position::parse(directory.filename().string());
}

Checkpoint verify_checkpoint(FileSystem& files, const Path& directory,
                             const std::optional<Position>& expected) {
  const Manifest manifest = read_manifest(files, directory, expected);
  for (const FileRecord& file : manifest.files) file.verify(files, directory);
  return {directory, manifest};
}

Recovery recover_run(const Communicator& ranks, FileSystem& files, const Path& run_directory) {
  Recovery recovery;
  for (const Position& position : share_listing(ranks, files, run_directory)) {
    try {
      recovery.checkpoint = verify_together(
          ranks, files, run_directory / kCheckpointsFolder / position.name(), position);
      return recovery;
    } catch (const AgreedError& error) {
      if (error.code() != ExitCode::kFailure) throw;
      recovery.damaged.push_back({position, error.what()});
    }
  }
  ranks.on_root([&] { refuse_if_run_has_saved(files, run_directory, recovery.damaged); });
  return recovery;
}

Checkpoint find_checkpoint(const Communicator& ranks, FileSystem& files, const Path& path,
                           std::string_view flag) {
  const std::string named = fmt::format("{} {}", flag, path.string());
  // Resolved once: `latest` may move while another job trains there.
  const Path resolved = ranks.from_root([&] {
    if (!std::filesystem::is_directory(path)) {
      throw InputError(
          fmt::format("{} is not a directory. Give a checkpoint or a run directory; for a file of "
                      "weights, use --init-weights",
                      named));
    }
    return files.follow_link(path).string();
  });
  if (ranks.any(ranks.is_root() && is_checkpoint_directory(files, resolved))) {
    try {
      return verify_together(ranks, files, resolved, std::nullopt);
    } catch (const AgreedError& error) {
      if (error.code() != ExitCode::kFailure) throw;
      throw AgreedError(fmt::format("{} is damaged: {}", named, error.what()),
                        ExitCode::kRunDirectory);
    }
  }
  const Recovery recovery = recover_run(ranks, files, resolved);
  for (const Damage& damage : recovery.damaged) {
    log::warn("passing over {} in {}: {}", damage.position.name(), path.string(), damage.problem);
  }
  if (!recovery.checkpoint) {
    throw AgreedError(named + " holds no checkpoint", ExitCode::kBadInput);
  }
  return *recovery.checkpoint;
}

}  // namespace stint
