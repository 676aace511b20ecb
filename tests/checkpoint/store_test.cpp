#include "checkpoint/store.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "checkpoint/recovery.hpp"
#include "checkpoint/save_timer.hpp"
#include "checkpoint/snapshot.hpp"
#include "support/memory_file_system.hpp"

namespace stint {
namespace {

class StoreTest : public testing::Test {
 protected:
  StoreTest() { files.make_directories("/run/.lock/id"); }

  void commit(int64_t step, std::optional<int64_t> best = {}, bool kept = false) {
    Snapshot snapshot;
    snapshot.take({{.name = "weights", .text = "w", .tensors = {}}});
    store.commit({{step},
                  best ? std::optional(Position{*best}) : std::nullopt,
                  kept,
                  snapshot.write(files, store.draft_directory())},
                 [] {});
  }

  std::vector<int64_t> steps() {
    std::vector<int64_t> left;
    for (const Position& position : list_checkpoints(files, "/run")) left.push_back(position.step);
    return left;
  }

  MemoryFileSystem files;
  CheckpointStore store{files, "/run", "/run/.lock/id"};
};

TEST_F(StoreTest, PruningSparesTheLastTheKeptAndTheBestOfEach) {
  commit(1, 1);
  commit(2, 1, /*kept=*/true);
  commit(3, 3);
  commit(4, 4);
  commit(5, 4);
  commit(6, 4);
  commit(7, 7);
  store.prune(2);
  EXPECT_EQ(steps(), (std::vector<int64_t>{7, 6, 4, 2, 1}));
}

TEST_F(StoreTest, PruningSparesWhatItDidNotWriteOrCannotRead) {
  for (const int64_t step : {1, 2, 3, 4}) commit(step);
  files.write_text("/run/checkpoints/step-000000001/notes.txt", "mine");
  files.write_text("/run/checkpoints/step-000000002/manifest.json", "{");
  store.prune(1);
  EXPECT_EQ(steps(), (std::vector<int64_t>{4, 2, 1}));
}

TEST_F(StoreTest, ACommitThatFailsAtAnyOperationCanBeTriedAgain) {
  commit(1, 1);
  bool failed = true;
  for (int64_t step = 2; failed; ++step) {
    int64_t countdown = step - 1;
    files.before_change = [&](const std::string&) {
      if (--countdown == 0) throw Error("disk full");
    };
    failed = failure_of([&] { commit(step, step); }) != nullptr;
    countdown = -1;
    store.discard_draft();
    commit(step, step);
    const Path latest = Path("/run") / files.read_link("/run/latest").value_or("");
    EXPECT_NO_THROW(verify_checkpoint(files, latest, Position{step}));
  }
}

TEST_F(StoreTest, NothingChangesOnceThePrivateDirectoryIsGone) {
  commit(1, 1);
  commit(2, 2);
  const Manifest older = Manifest::read(files, "/run/checkpoints/step-000000001");
  files.remove_tree("/run/.lock/id");
  EXPECT_THROW(commit(3), Error);
  EXPECT_THROW(store.point_links_at(older), Error);
  EXPECT_THROW(store.prune(1), Error);
  EXPECT_THROW(store.set_aside("checkpoints/step-000000002"), Error);
  EXPECT_THROW(store.publish("config.yaml", ""), Error);
  EXPECT_EQ(steps(), (std::vector<int64_t>{2, 1}));
  EXPECT_EQ(files.read_link("/run/latest"), "checkpoints/step-000000002");
}

TEST(Position, NamesParseBackAndSortByProgress) {
  Position earlier;
  for (const char* name :
       {"step-000000009", "step-000000010-val-000000", "step-000000010-val-000012",
        "step-000000010", "step-000000010-end-val-000001", "step-000000010-end",
        "step-1000000000"}) {
    const Position position = Position::parse(name).value_or(Position{});
    EXPECT_EQ(position.name(), name);
    EXPECT_LT(earlier, position);
    earlier = position;
  }
  for (const char* name :
       {"step-9", "step-000000009.tmp", "step-000000009-old", "step", "x-000000009"}) {
    EXPECT_EQ(Position::parse(name), std::nullopt) << name;
  }
}

TEST(Manifest, NoNameCanPointOutsideItsDirectory) {
  for (const char* name : {"../state.json", "/etc/hostname", "a/b", "..", ".", ""}) {
    EXPECT_THROW(Manifest::parse(Manifest{{1}, {}, false, {{name, 1, "0"}}}.text()), Error) << name;
  }
}

TEST(Manifest, AnyFlippedBitIsNoticedOrHarmless) {
  const std::string text = Manifest{{2}, Position{1}, true, {{"a", 10, "ff"}}}.text();
  for (size_t bit = 0; bit < 8 * text.size(); ++bit) {
    std::string flipped = text;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << (bit % 8)));
    std::string read = text;
    failure_of([&] { read = Manifest::parse(flipped).text(); });
    EXPECT_EQ(read, text);
  }
}

TEST(Manifest, IsRefusedPastItsSizeLimit) {
  MemoryFileSystem files;
  files.write_text("/manifest.json", Manifest{}.text() + std::string(Manifest::kMaxBytes, ' '));
  EXPECT_THROW(Manifest::read(files, "/"), Error);
}

TEST(SaveTimer, SpendsOnePercentWithinItsBounds) {
  for (const auto& [cost, interval] : {std::pair{0.001, 2.0}, {0.5, 50.0}, {60.0, 1800.0}}) {
    SaveTimer timer(std::nullopt);
    timer.started(100);
    timer.succeeded(cost);
    EXPECT_FALSE(timer.due(100 + interval - 0.01));
    EXPECT_TRUE(timer.due(100 + interval + 0.01));
  }
}

TEST(SaveTimer, SavesMoreOftenInARunThatGetsKilled) {
  SaveTimer timer(std::nullopt, {.count = 4, .seconds = 144});
  timer.succeeded(0.5);
  EXPECT_DOUBLE_EQ(timer.interval(), 6);
  timer.started(1e6);
  EXPECT_DOUBLE_EQ(timer.interval(), 50);
}

TEST(SaveTimer, GivesUpOnlyAfterItsRetriesHadTheirTime) {
  SaveTimer timer(3600);
  int tenths = 0;
  for (; !timer.gave_up(); ++tenths) {
    timer.started(tenths / 10.0);
    timer.failed(tenths / 10.0);
  }
  EXPECT_NEAR(tenths, 150, 2);
  timer.succeeded(1);
  EXPECT_FALSE(timer.gave_up());
}

}  // namespace
}  // namespace stint
