#pragma once

#include <functional>
#include <optional>

#include "checkpoint/directory_lock.hpp"
#include "checkpoint/recovery.hpp"
#include "checkpoint/store.hpp"
#include "train/train_config.hpp"

namespace stint {

/// Throws InputError unless `path` is, or could be made, a directory that this user may write in.
void check_run_directory_path(FileSystem& files, const Path& path);

/// The resources that a launch runs on.
struct Allocation {
  /// Empty outside Slurm.
  std::string job_id;
  /// The Unix time at which the Slurm job began, or else the process.
  double since = 0;
};

/// One launch's hold on its run directory. Rank 0 is the owner. A directory that this made is
/// removed again if nothing was written to it.
class RunDirectory {
 public:
  /// Collective. Makes and locks the directory, checks that every rank sees it, and counts the
  /// launch. A new run keeps its `first_choices` at once. `poll` is called while waiting for a
  /// predecessor, and may throw.
  RunDirectory(const Communicator& ranks, FileSystem& files, const TrainConfig& config,
               const Json& first_choices, const Allocation& allocation,
               const std::function<void()>& poll);

  const Path& path() const { return path_; }
  const Path& private_path() const { return private_; }
  CheckpointStore& store() { return store_; }

  /// The rest is for rank 0 only.

  /// Whether the heartbeat has seen another job take over. Cheap.
  bool lost() const { return lock_ && lock_->lost(); }
  std::optional<DirectoryLock::Beat> predecessor() const {
    return lock_ ? lock_->predecessor() : std::nullopt;
  }
  void show(const LiveProgress& live) {
    if (lock_) lock_->show(live);
  }
  /// Throws RunDirectoryError if another job has taken over.
  void check_still_owner() const;

  /// Sets damaged checkpoints aside, and points the links at the one that is left.
  void repair(const Recovery& recovery);
  /// Throws unless checkpoints of this size can be committed here.
  void check_usable(int64_t checkpoint_bytes);
  void write_config(const TrainConfig& config);
  /// Records that the launch did not crash.
  void end_in_order(ExitCode code);

 private:
  /// Removes the folder that `make` made, if it is still empty.
  class NewFolder {
   public:
    NewFolder() = default;
    ~NewFolder();
    NewFolder(const NewFolder&) = delete;
    NewFolder& operator=(const NewFolder&) = delete;

    void make(FileSystem& files, const Path& path);

   private:
    Path made_;
  };

  Path acquire(const Communicator& ranks, const Allocation& allocation,
               const std::function<void()>& poll);
  void check_shared(const Communicator& ranks) const;
  /// Prunes ahead of the first save, and keeps the furthest checkpoint that is whole.
  void make_room();

  FileSystem& files_;
  Path path_;
  NewFolder new_folder_;
  std::optional<DirectoryLock> lock_;
  Path private_;
  CheckpointStore store_;
  /// Nothing if no checkpoint may go before the run has been rewound.
  std::optional<int64_t> keep_last_;
  bool has_noted_lanes_ = false;
};

}  // namespace stint
