#include "objective/metrics.hpp"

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
    meter.add({.samples = 3, .loss = {loss, 2.5}});
    Meter restored;
    restored.restore(parse_json(json_text(meter.save())));
    EXPECT_EQ(restored.total().loss.sum, loss);
    EXPECT_EQ(restored.total().loss.count, 2.5);
  }
}

TEST(History, CountsEpochsSinceTheBestAndIgnoresNan) {
  History history({"val_loss"});
  for (const double loss : {double{NAN}, 3.0, 2.0, 2.0, double{NAN}})
    history.add({{"val_loss", loss}});
  History restored({"val_loss"});
  restored.restore(parse_json(history.json()));
  EXPECT_EQ(restored.epochs_since_best(), 2);
}

TEST(BestCheckpoint, IsForgottenWhenItsDirectionChanges) {
  BestCheckpoint best({"val_score", false});
  EXPECT_TRUE(best.offer({1}, {{"val_score", 0.5}}));
  EXPECT_FALSE(best.offer({2}, {{"val_score", 0.4}}));
  for (const bool lower_is_better : {false, true}) {
    BestCheckpoint restored({"val_score", lower_is_better});
    restored.restore(best.save());
    EXPECT_EQ(restored.get().has_value(), !lower_is_better);
  }
}

TEST(Metric, ANameTellsWhichWayIsBetterOrDoesNot) {
  for (const char* name : {"val_loss", "val_ppl", "val_nll", "val_wer", "val_fid", "val_crps",
                           "val_MAE", "val_loss_dice", "val_diceloss", "val_top1_error", "val_rmse",
                           "val_hd95", "val_brier_score"})
    EXPECT_EQ(lower_is_better(name), true) << name;
  for (const char* name : {"val_accuracy", "val_top5", "val_rank_top1", "val_f1", "val_mIoU",
                           "val_dice", "val_psnr", "val_r2"})
    EXPECT_EQ(lower_is_better(name), false) << name;
  for (const char* name : {"val_score", "val_quality", "val_acc_wer", "val_fidelity", "val_power"})
    EXPECT_EQ(lower_is_better(name), std::nullopt) << name;
}

}  // namespace
}  // namespace stint
