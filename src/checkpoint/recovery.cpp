#include "checkpoint/recovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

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

/// A node may see a directory as it was a moment ago. So what another rank finds wrong is damage
/// only if rank 0, which has listed it, finds that too.
void verify_files(const Communicator& ranks, FileSystem& files, const Checkpoint& checkpoint) {
  constexpr int kLooks = 4;
  const auto verify = [&](size_t first, size_t stride) {
    for (size_t i = first; i < checkpoint.manifest.files.size(); i += stride)
      checkpoint.manifest.files[i].verify(files, checkpoint.directory);
  };
  for (int look = 1;; ++look) {
    try {
      return ranks.agree_patiently([&] { verify(ranks.rank(), ranks.size()); });
    } catch (const AgreedError& error) {
      if (error.code() != ExitCode::kFailure || ranks.size() == 1) throw;
      if (look == kLooks)
        throw AgreedError(fmt::format("{} is whole, but not on every node: {}",
                                      checkpoint.directory.string(), error.what()),
                          ExitCode::kRunAgain);
    }
    if (look == 1) ranks.agree_patiently([&] { verify(ranks.is_root() ? 0 : SIZE_MAX, 1); });
    std::this_thread::sleep_for(std::chrono::seconds(1));
    // Listing makes NFS look the names up again.
    failure_of([&] { files.list(checkpoint.directory.parent_path()); });
  }
}

/// Damage arrives as an AgreedError with the code kFailure. With `holds`, the files stay readable
/// even if a job that trains there prunes them.
Checkpoint verify_together(const Communicator& ranks, FileSystem& files, const Path& directory,
                           const std::optional<Position>& expected, bool holds) {
  const Checkpoint checkpoint{directory, Manifest::parse(ranks.from_root([&] {
                                return read_manifest(files, directory, expected).text();
                              }))};
  if (holds) {
    release_held_files();
    failure_of([&] {
      for (const FileRecord& file : checkpoint.manifest.files) {
        if (!hold_file(directory / file.name)) break;
      }
    });
  }
  try {
    // If it is still there after this barrier, then every rank has held its files in time.
    if (holds) {
      ranks.barrier();
      ranks.on_root([&] { read_manifest(files, directory, expected); });
    }
    verify_files(ranks, files, checkpoint);
  } catch (const AgreedError&) {
    release_held_files();
    throw;
  }
  return checkpoint;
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

Recovery recover(const Communicator& ranks, FileSystem& files, const Path& run, bool holds) {
  Recovery recovery;
  for (const Position& position : share_listing(ranks, files, run)) {
    const Path directory = run / kCheckpointsFolder / position.name();
    try {
      recovery.checkpoint = verify_together(ranks, files, directory, position, holds);
      return recovery;
    } catch (const AgreedError& error) {
      // It was pruned meanwhile, so there are newer ones.
      if (holds && ranks.from_root([&] { return files.exists(directory) ? "" : "gone"; }) == "gone")
        return recover(ranks, files, run, holds);
      if (error.code() != ExitCode::kFailure) throw;
      recovery.damaged.push_back({position, error.what()});
    }
  }
  ranks.on_root([&] { refuse_if_run_has_saved(files, run, recovery.damaged); });
  return recovery;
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
  return recover(ranks, files, run_directory, /*holds=*/false);
}

Checkpoint find_checkpoint(const Communicator& ranks, FileSystem& files, const Path& path,
                           std::string_view flag) {
  const std::string named = fmt::format("{} {}", flag, path.string());
  // Resolved once: `latest` may move while another job trains there.
  const Path resolved = ranks.from_root([&] {
    if (!is_folder(path)) {
      throw InputError(
          fmt::format("{} is not a directory. Give a checkpoint or a run directory; for a file of "
                      "weights, use --init-weights",
                      named));
    }
    return files.follow_link(path).string();
  });
  if (ranks.any(ranks.is_root() && is_checkpoint_directory(files, resolved))) {
    try {
      return verify_together(ranks, files, resolved, std::nullopt, /*holds=*/true);
    } catch (const AgreedError& error) {
      const auto has_moved = [&] { return files.follow_link(path) != resolved ? "moved" : ""; };
      if (ranks.from_root(has_moved) == "moved") return find_checkpoint(ranks, files, path, flag);
      if (error.code() != ExitCode::kFailure) throw;
      throw AgreedError(fmt::format("{} is damaged: {}", named, error.what()),
                        ExitCode::kRunDirectory);
    }
  }
  const Recovery recovery = recover(ranks, files, resolved, /*holds=*/true);
  for (const Damage& damage : recovery.damaged) {
    log::warn("passing over {} in {}: {}", damage.position.name(), path.string(), damage.problem);
  }
  if (!recovery.checkpoint) {
    throw AgreedError(named + " holds no checkpoint", ExitCode::kBadInput);
  }
  return *recovery.checkpoint;
}

}  // namespace stint
