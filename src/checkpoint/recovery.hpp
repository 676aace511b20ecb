#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/manifest.hpp"
#include "comm/communicator.hpp"

/// Finds a checkpoint to go on from. Nothing here writes.
namespace stint {

/// A checkpoint whose files all match its manifest.
struct Checkpoint {
  Path directory;
  Manifest manifest;
};

struct Damage {
  Position position;
  std::string problem;
};

struct Recovery {
  /// The furthest checkpoint that verifies. Nothing for a run that has not saved yet.
  std::optional<Checkpoint> checkpoint;
  /// The ones beyond it.
  std::vector<Damage> damaged;
  /// Under `--rewind-to`, all the ones beyond it instead, which are to be set aside.
  std::optional<std::vector<Position>> rewound = std::nullopt;
};

/// Tells one checkpoint, whole or not, from a run directory.
bool is_checkpoint_directory(FileSystem& files, const Path& directory);

/// Checks one checkpoint directory on this process. Throws NewerFormatError, or Error if it is
/// damaged. `expected` is the position that the directory's name claims, if it claims one.
Checkpoint verify_checkpoint(FileSystem& files, const Path& directory,
                             const std::optional<Position>& expected);

/// Collective: the ranks divide each checkpoint's files between them, and all get one answer. Fails
/// with exit code 3 if the run has saved and nothing is usable.
Recovery recover_run(const Communicator& ranks, FileSystem& files, const Path& run_directory);

/// Collective. The checkpoint that a path means: a checkpoint directory, or the furthest whole one
/// in a run directory. Messages call it by `flag`. It holds the files, in place of any others,
/// until `release_held_files`.
Checkpoint find_checkpoint(const Communicator& ranks, FileSystem& files, const Path& path,
                           std::string_view flag = "--resume");

}  // namespace stint
