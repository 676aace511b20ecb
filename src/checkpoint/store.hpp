#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/manifest.hpp"

namespace stint {

inline constexpr const char* kCheckpointsFolder = "checkpoints";
inline constexpr const char* kSetAsideFolder = "set-aside";
inline constexpr const char* kLatestLink = "latest";
inline constexpr const char* kBestLink = "best";

/// The checkpoints that a run directory has by name, the furthest first.
std::vector<Position> list_checkpoints(FileSystem& files, const Path& run_directory);

/// Makes every change to a run directory's checkpoints and links. Each change is a rename into or
/// out of the owner's private directory, so all of them fail once a successor has removed that.
/// For one thread at a time.
class CheckpointStore {
 public:
  CheckpointStore(FileSystem& files, Path run_directory, Path private_directory);

  /// Where the ranks write a checkpoint's payloads.
  Path draft_directory() const { return private_ / (std::to_string(drafts_) + ".draft"); }
  /// Every rank calls it before each draft. A node may remember where a name led, and would write
  /// into the checkpoint that the last draft has become.
  void name_next_draft() { ++drafts_; }
  void discard_draft() { files_.remove_tree(draft_directory()); }

  /// Turns the draft, whose payloads are synced, into the latest checkpoint. Whenever power fails,
  /// what is left is whole. After an error it may be called again with a new draft.
  void commit(const Manifest& manifest, const std::function<void()>& sync_history);

  /// Removes all but the last `keep_last` checkpoints, the kept ones, and the best of each of
  /// those. A checkpoint that holds other files, or whose manifest is unreadable, stays too, and so
  /// do those beyond `whole`, which do not count.
  void prune(int64_t keep_last, const std::optional<Position>& whole = std::nullopt);

  /// Points `latest` and `best` where this checkpoint says. Writes nothing if they already do.
  void point_links_at(const Manifest& manifest);

  /// Moves something in the run directory to `set-aside/`, and returns its new path.
  Path set_aside(const Path& relative);

  /// Sets aside, with a warning, a user's file that has a name that Stint needs.
  void make_way(const std::string& name);

  /// Spares a checkpoint from pruning, by adding a file that says why.
  void keep_for_good(const Position& position, const std::string& reason);

  /// Atomically replaces a small file in the run directory.
  void publish(const std::string& name, std::string_view text);
  void publish(const std::string& name, const ReadableFile& original);
  /// Removes a file that was published.
  void withdraw(const std::string& name) { files_.rename(run_ / name, private_ / name); }

 private:
  void move_in(const std::string& name);
  Path directory_of(const Position& position) const;
  /// Returns whether it changed anything.
  bool point_link(const char* link, const std::optional<Position>& target);
  const Manifest* manifest_of(const Position& position);
  void remove(const Manifest& manifest);

  FileSystem& files_;
  Path run_;
  Path private_;
  /// The last checkpoint that this store renamed into place.
  std::optional<Position> placed_;
  std::map<Position, Manifest> manifests_;
  int64_t drafts_ = 0;
};

}  // namespace stint
