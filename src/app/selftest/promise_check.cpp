#include <fmt/format.h>

#include <cstring>

#include "app/selftest/checks.hpp"
#include "base/text.hpp"
#include "run/config_builder.hpp"
#include "run/launch.hpp"
#include "sources/program_sources.hpp"
#include "train/run_state.hpp"

namespace stint::checks {
namespace {

constexpr int64_t kLaneSamples = 8;
constexpr int64_t kStepsPerEpoch = 6;
constexpr int64_t kStopStep = 4;

/// Random chess boards and scores.
class RandomBoards final : public Source {
 public:
  explicit RandomBoards(int64_t rows)
      : Source(rows, {{{"board", {DType::kUInt8, {8, 8}}}, {"score", {DType::kFloat32, {}}}}}) {}

  void read(int64_t row, FieldBuffers into) const override {
    const uint64_t key = make_key(Purpose::kSyntheticData, row);
    for (size_t i = 0; i < into[0].size(); ++i)
      into[0][i] = static_cast<std::byte>(random_at(key, i) % 13);
    const auto score = static_cast<float>(key % 100) / 100;
    std::memcpy(into[1].data(), &score, sizeof score);
  }
};

/// With convolutions, batch norm, dropout, norms over all ranks, and a short last step.
TrainConfig small_run(const Path& run_directory, const std::string& device, int64_t lanes) {
  const int64_t step_samples = lanes * kLaneSamples;
  ConfigBuilder builder;
  builder.add_map(
      {{"run-dir", run_directory.string()},
       {"device", device},
       {"data-path", fmt::format("selftest-boards:{}", (kStepsPerEpoch * step_samples) - 11)},
       {"val-fraction", "0"},
       {"model", "board_convnet"},
       {"model-config", {{"dropout", "0.2"}}},
       {"loss", "mse"},
       {"optimizer", "lamb"},
       {"clip-grad-norm", "1"},
       {"batch-size", std::to_string(kLaneSamples)},
       {"global-batch-size", std::to_string(step_samples)},
       {"epochs", "2"},
       {"no-progress", "true"}},
      "selftest");
  return builder.build();
}

/// Launches it on the first `count` ranks, and returns the checksum of the weights that it saved.
std::string train_on(const World& world, int count, const TrainConfig& config, ExitCode expected) {
  std::exception_ptr failure;
  if (const std::optional<World> some = world.first_ranks(count)) {
    try {
      if (launch(*some, config) != expected) throw AgreedError("the run was stopped early");
    } catch (const AgreedError&) {
      failure = std::current_exception();
    }
  }
  world.all().agree_on(failure);
  return world.all().from_root([&] {
    return checksum_of(*posix_file_system().open(Path(config.run_dir) / "latest" / kModelFile));
  });
}

}  // namespace

std::string promise(const World& world, const Path& folder, const std::string& device) {
  program_sources().add("selftest-boards", [](const SourceRequest& request) {
    return std::make_shared<RandomBoards>(parse_integer(request.text).value_or(0));
  });
  const int ranks = world.all().size();
  const int fewer = (ranks + 1) / 2;
  const int64_t lanes = (2 * ranks) + 1;
  const std::string whole =
      train_on(world, ranks, small_run(folder / "whole", device, lanes), ExitCode::kFinished);

  TrainConfig cut = small_run(folder / "cut", device, lanes);
  cut.stop_after_steps = kStopStep;
  if (train_on(world, ranks, cut, ExitCode::kRunAgain) == whole)
    throw AgreedError("training does not change the weights");
  cut.stop_after_steps.reset();
  cut.bucket_size = 16 << 10;
  cut.num_workers = 1;
  const std::string story =
      fmt::format("a run of {} lanes that was stopped on {} and resumed on {}", lanes,
                  counted(ranks, "rank"), fewer);
  if (train_on(world, fewer, cut, ExitCode::kFinished) != whole)
    throw AgreedError(story + " ends with other weights than an untouched one");
  return story + " has the bytes of an untouched one" +
         (ranks == 1 ? ". It takes 2 ranks to deal the lanes differently" : "");
}

}  // namespace stint::checks
