#pragma once

#include <functional>
#include <future>
#include <optional>
#include <vector>

#include "checkpoint/snapshot.hpp"
#include "checkpoint/store.hpp"
#include "comm/communicator.hpp"

namespace stint {

/// How a save ended. `position` and `failure` are the same on every rank; the figures are rank 0's.
struct SaveResult {
  Position position;
  std::optional<Error> failure;
  /// The longest that any rank's training paused.
  double stall_seconds = 0;
  /// The slowest rank's writing, plus the commit.
  double write_seconds = 0;
  int64_t bytes = 0;
};

/// Saves one checkpoint at a time while training goes on: every rank writes its payloads on a
/// thread, the main threads agree that all succeeded, and rank 0 commits on a thread.
class BackgroundSaver {
 public:
  /// Only rank 0 changes `store`, and calls `sync_history`, on the saving thread.
  BackgroundSaver(Communicator ranks, Device& device, FileSystem& files, CheckpointStore& store,
                  int64_t keep_last, std::function<void()> sync_history);

  void reserve(const std::vector<Payload>& payloads) { snapshot_.reserve(payloads); }

  /// Copies the payloads and returns. All ranks call it at the same point, with no save in flight.
  /// `manifest` lacks its files. `stalled` is how long this rank has already paused for this save.
  /// Unless it `copies`, the tensors must not change before the save is over.
  void begin(Manifest manifest, std::vector<Payload> payloads, double stalled, bool copies = true);

  /// Like `begin`, for the copy that a failed save has left.
  void retry();

  /// The same on every rank.
  bool in_flight() const { return stage_ != Stage::kIdle; }
  /// Whether this rank's thread is still at work.
  bool busy() const;
  /// Collective, for a save in flight when no rank is busy. Returns the result if the save is over.
  std::optional<SaveResult> advance();
  /// Collective, for a save in flight.
  SaveResult wait();

 private:
  enum class Stage { kIdle, kWriting, kCommitting };

  void run_in_background(const char* phase, std::function<void()> work);
  void gather_reports();
  void commit();

  Communicator ranks_;
  FileSystem& files_;
  CheckpointStore& store_;
  int64_t keep_last_;
  std::function<void()> sync_history_;

  Stage stage_ = Stage::kIdle;
  Snapshot snapshot_;
  Manifest manifest_;
  SaveResult result_;
  /// Last, so that it is waited for before the rest is destroyed.
  std::future<void> work_;
};

}  // namespace stint
