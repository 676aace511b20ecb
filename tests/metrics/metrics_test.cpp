#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "metrics/history.hpp"
#include "metrics/metrics_log.hpp"
#include "objective/tally.hpp"
#include "stint/base/error.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

TEST(MetricsLog, WritesAgainWhatAFailingDiskLost) {
  for (const std::string failing : {"append", "sync"}) {
    MemoryFileSystem files;
    files.make_directories("/run/private");
    MetricsLog log;
    log.open(files, "/run", "/run/private");
    log.add_event({{"n", 1}});
    log.sync();
    files.before_change = [&](const std::string& operation) {
      if (operation.starts_with(failing)) throw Error("disk full");
    };
    log.add_event({{"n", 2}});
    EXPECT_THROW(log.sync(), Error);
    files.before_change = [](const std::string&) {};
    log.add_event({{"n", 3}});
    log.sync();
    EXPECT_EQ(files.read_text("/run/metrics.jsonl", 99), "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
  }
}

TEST(Meter, SurvivesJsonExactly) {
  for (const double loss : {0.1 + 0.2, 1e-300, double{INFINITY}}) {
    Meter meter;
    meter.add({.samples = 3, .loss = loss, .sums = {2}});
    Meter restored;
    restored.restore(parse_json(json_text(meter.save())));
    EXPECT_EQ(restored.total().loss, loss);
  }
}

TEST(History, CountsEpochsSinceTheBestAndIgnoresNan) {
  History history("val_loss");
  for (const double loss : {double{NAN}, 3.0, 2.0, 2.0, double{NAN}})
    history.add({{"val_loss", loss}});
  History restored("val_loss");
  restored.restore(parse_json(json_text(history.save())));
  EXPECT_EQ(restored.epochs_since_best(), 2);
}

TEST(BestCheckpoint, NeverNamesACheckpointThatWasNotSaved) {
  BestCheckpoint best("val_accuracy");
  EXPECT_TRUE(best.offer({1}, {{"val_accuracy", 0.5}}));
  best.saved({1});
  EXPECT_TRUE(best.offer({2}, {{"val_accuracy", 0.9}}));
  best.forget_unsaved({2});
  EXPECT_EQ(best.save()["checkpoint"], "step-000000002");
  best.forget_unsaved({3});
  EXPECT_EQ(best.save()["checkpoint"], "step-000000001");
  EXPECT_TRUE(best.offer({3}, {{"val_accuracy", 0.6}}));
}

}  // namespace
}  // namespace stint
