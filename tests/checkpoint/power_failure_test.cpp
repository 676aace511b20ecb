// Cuts the power before every file operation of a series of commits and prunings, in every way that
// the unsynced data could have reached the disk or not.

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <set>

#include "checkpoint/recovery.hpp"
#include "checkpoint/snapshot.hpp"
#include "checkpoint/store.hpp"
#include "metrics/metrics_log.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

constexpr const char* kRun = "/run";
constexpr const char* kPrivate = "/run/.lock/id";
constexpr int64_t kSteps = 4;

/// Steps 1 and 3 are each the best so far.
Position best_at(int64_t step) { return {step < 3 ? 1 : 3}; }

/// Throws Error if the disk breaks a promise. `committed` is the last step whose commit returned.
void check_disk(MemoryFileSystem& disk, int64_t committed) {
  const Path run = kRun;
  const std::vector<Position> positions = list_checkpoints(disk, run);
  for (const Position& position : positions) {
    verify_checkpoint(disk, run / kCheckpointsFolder / position.name(), position);
  }
  const int64_t furthest = positions.empty() ? 0 : positions.front().step;
  if (furthest < committed) throw Error("a committed checkpoint is gone");
  for (const auto& [link, least] :
       {std::pair{kLatestLink, Position{committed}}, {kBestLink, best_at(committed)}}) {
    const auto target = disk.read_link(run / link);
    if (target && !disk.exists(run / *target)) throw Error(std::string(link) + " dangles");
    if (committed > 0 && (!target || Position::parse(target->filename().string()) < least)) {
      throw Error(std::string(link) + " is behind");
    }
  }
  if (furthest == 0) return;
  if (!disk.exists(run / kCheckpointsFolder / best_at(furthest).name()))
    throw Error("the best is gone");
  int64_t records = 0;
  for_each_record(*disk.open(run / kMetricsFile),
                  [&](const Json&, std::string_view) { ++records; });
  if (records < furthest) throw Error("the history is behind the checkpoint");
}

struct Outcome {
  /// What was synced, from the first draft on.
  std::vector<std::string> syncs;
  int moments = 0;
  int disks = 0;
  std::set<std::string> violations;
};

Outcome run_commits(size_t omitted_sync) {
  Outcome outcome;
  MemoryFileSystem files;
  files.make_directories(kPrivate);
  MetricsLog history;
  history.open(files, kRun, kPrivate);
  CheckpointStore store(files, kRun, kPrivate);

  int64_t committed = 0;
  files.before_change = [&](const std::string& operation) {
    ++outcome.moments;
    files.for_each_power_failure([&](MemoryFileSystem& disk) {
      ++outcome.disks;
      try {
        check_disk(disk, committed);
      } catch (const Error& error) {
        outcome.violations.insert("before " + operation + ": " + error.what());
      }
    });
  };
  files.honour_sync = [&](const std::string& path) {
    outcome.syncs.push_back(path);
    return outcome.syncs.size() != omitted_sync;
  };

  for (int64_t step = 1; step <= kSteps; ++step) {
    history.add_progress({{"step", step}});
    Snapshot snapshot;
    snapshot.take({{.name = "weights", .text = "w" + std::to_string(step), .tensors = {}},
                   {.name = "state", .text = "s", .tensors = {}}});
    const Manifest manifest{
        {step}, best_at(step), false, snapshot.write(files, store.draft_directory())};
    store.commit(manifest, [&] { history.sync(); });
    committed = step;
    store.prune(1);
  }
  files.before_change("the end");
  EXPECT_EQ(list_checkpoints(files, kRun), (std::vector<Position>{{4}, {3}}));
  return outcome;
}

TEST(PowerFailure, AlwaysLeavesAWholeOldOrNewCheckpoint) {
  const Outcome outcome = run_commits(0);
  EXPECT_EQ(outcome.violations, std::set<std::string>{});
  EXPECT_GT(outcome.disks, 2 * outcome.moments);
}

TEST(PowerFailure, LeavingOutAnyOneSyncIsCaught) {
  const std::vector<std::string> syncs = run_commits(0).syncs;
  ASSERT_GE(syncs.size(), 7 * kSteps);
  for (size_t omitted = 1; omitted <= syncs.size(); ++omitted) {
    EXPECT_FALSE(run_commits(omitted).violations.empty())
        << "sync " << omitted << ", of " << syncs[omitted - 1] << ", seems not to be needed";
  }
}

}  // namespace
}  // namespace stint
