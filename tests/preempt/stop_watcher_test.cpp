#include "preempt/stop_watcher.hpp"

#include <gtest/gtest.h>

#include "support/memory_file_system.hpp"

namespace stint {
namespace {

TEST(StopWatcher, LeavesRoomForAStepTheAuditTheSaveInFlightAndALastSave) {
  MemoryFileSystem files;
  for (const auto& [step, save] : {std::pair{0.01, 0.02}, {5.0, 1.0}, {1.0, 60.0}}) {
    StopWatcher watcher(files, "", 1000);
    double now = 20;
    watcher.start(now);
    while (watcher.poll(now += step, save) == 0) continue;
    EXPECT_LT(now + step + (2 * save), 1000);
    EXPECT_GT(now, 1000 - (4 * (step + save)) - 1);
  }
}

TEST(StopWatcher, NoticesTheStopFile) {
  MemoryFileSystem files;
  StopWatcher watcher(files, "/STOP", std::nullopt);
  EXPECT_EQ(watcher.poll(1, 0), 0);
  files.write_text("/STOP", "");
  EXPECT_EQ(StopReasons::name(watcher.poll(2, 0)), "stop-file");
}

}  // namespace
}  // namespace stint
