#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/ticker.hpp"
#include "checkpoint/live_progress.hpp"
#include "io/file_system.hpp"

namespace stint {

/// Makes one process the owner of a run directory. It needs only an atomic rename, so it works
/// where `flock` does not.
///
/// The owner has a private directory, `.lock/ID`, in which it counts up a heartbeat. A successor
/// takes over by removing that directory. An owner that was only frozen is then fenced off, since
/// it changes the run directory only by renames through its private one.
class DirectoryLock {
 public:
  static constexpr double kBeatSeconds = 0.5;
  /// An owner that is silent for this long is taken for dead.
  static constexpr double kSilenceSeconds = 6;
  /// An owner that goes on beating for this long is refused. Ranks outlive a killed mpirun by 1 s.
  static constexpr double kPatienceSeconds = 4;

  /// What an owner writes beside its counter, so that its time can be accounted for after a kill.
  /// These Unix times never decide whether it lives.
  struct Beat {
    double allocated_since;
    double time;
    /// Nothing while the launch starts.
    std::optional<LiveProgress> live = std::nullopt;
  };

  static std::optional<Beat> last_beat(FileSystem& files, const Path& run_directory);
  /// The ids of those that hold it or died with it.
  static std::vector<std::string> owners(FileSystem& files, const Path& run_directory);
  /// Watches all the heartbeats at once, for up to two seconds. Writes nothing.
  static std::vector<bool> have_live_owners(FileSystem& files, const std::vector<Path>& runs);

  /// Waits for a predecessor to end, and throws RunDirectoryError, naming it, if it lives on.
  /// `description` tells people who this owner is. `poll` is called while waiting, and may throw.
  DirectoryLock(FileSystem& files, Path run_directory, const std::string& description,
                double allocated_since, const std::function<void()>& poll);
  ~DirectoryLock();
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;

  const Path& private_directory() const { return private_; }
  /// Whether the heartbeat has found the private directory gone. Costs no file operation.
  bool lost() const { return lost_; }
  /// For the next beats. Costs no file operation.
  void show(const LiveProgress& live);
  /// The last beat of the owner that this one took over from.
  const std::optional<Beat>& predecessor() const { return predecessor_; }

 private:
  bool try_claim();
  void note_owner(const Path& directory);
  void wait_out(const std::string& owner, const std::function<void()>& poll);
  void evict(const std::string& owner);
  void remove_leftovers();
  void beat();

  FileSystem& files_;
  double allocated_since_;
  std::optional<Beat> predecessor_;
  Path run_;
  std::string id_;
  Path private_;
  std::string owner_note_;
  bool has_owner_note_ = false;
  int failed_claims_ = 0;
  std::mutex mutex_;
  std::optional<LiveProgress> live_;
  uint64_t beats_ = 0;
  std::atomic<bool> lost_{false};
  std::optional<Ticker> heartbeat_;
};

}  // namespace stint
