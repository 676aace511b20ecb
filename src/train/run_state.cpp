#include "train/run_state.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "train/weights_file.hpp"

namespace stint {
namespace {

constexpr std::string_view kOptimizerPrefix = "optimizer-";

Sampler training_sampler(const TrainConfig& config, const Dataset& dataset) {
  SamplerConfig pass = pass_over(dataset, config);
  pass.shuffle = !config.no_shuffle;
  pass.drop_last = config.drop_last;
  pass.seed = config.seed;
  if (config.no_shuffle) pass.blocks = nullptr;  // File order, whatever it costs to stream.
  Sampler sampler(pass);
  if (sampler.steps_per_epoch() > 0) return sampler;
  throw InputError(fmt::format(
      "--drop-last leaves nothing to train on: there are {} samples, and a step takes {}",
      dataset.size(), config.lanes() * config.batch_size));
}

/// The nearest to this rank's own place first, since those hold what it needs.
std::vector<Path> optimizer_files_for(const Communicator& ranks, const Checkpoint& checkpoint) {
  std::vector<Path> all;
  for (const FileRecord& file : checkpoint.manifest.files) {
    if (file.name.starts_with(kOptimizerPrefix)) all.push_back(checkpoint.directory / file.name);
  }
  const int64_t count = std::ssize(all);
  std::vector<Path> ordered;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t away = i % 2 == 0 ? count - (i / 2) : (i + 1) / 2;
    ordered.push_back(all[((count * ranks.rank() / ranks.size()) + away) % count]);
  }
  return ordered;
}

}  // namespace

SamplerConfig pass_over(const Dataset& dataset, const TrainConfig& config) {
  return {.samples = dataset.size(),
          .batch_size = config.batch_size,
          .lanes = config.lanes(),
          .blocks = dataset.window_rows > 0 ? dataset.blocks : nullptr,
          .window_rows = dataset.window_rows};
}

Horizon horizon_of(const TrainConfig& config, int64_t step, const Sampler& sampler) {
  const int64_t per_epoch = sampler.steps_per_epoch();
  const int64_t epoch_start = step - std::min(per_epoch, sampler.steps_into_epoch());
  std::optional<int64_t> end = config.max_steps;
  if (config.epochs && *config.epochs < (int64_t{1} << 62U) / per_epoch) {
    const int64_t steps = epoch_start + ((*config.epochs - sampler.epoch()) * per_epoch);
    end = std::min(steps, end.value_or(steps));
  }
  if (!end) return {};
  return {std::max<int64_t>(1, *end),
          sampler.epoch() + divide_up(std::max<int64_t>(0, *end - epoch_start), per_epoch)};
}

Json Progress::save() const {
  return {{"step", step},
          {"closed_step", closed_step},
          {"bad_steps", bad_steps},
          {"seconds", seconds},
          {"finished", finished}};
}

void Progress::restore(const Json& state) {
  step = count_from_json(state.at("step"));
  closed_step = count_from_json(state.at("closed_step"));
  bad_steps = count_from_json(state.at("bad_steps"));
  seconds = real_from_json(state.at("seconds"));
}

RunState::RunState(const TrainConfig& config, const RunData& data, Transport& transport)
    : device(transport.device()),
      train_sampler(training_sampler(config, data.train)),
      val_sampler(pass_over(data.validation, config)),
      schedule(config.schedule, horizon_of(config, 0, train_sampler), config.lanes()),
      history(config.best_metric),
      best(config.best_metric),
      model({config, data.schema, device, data.validation.size() > 0}, transport.size()),
      optimizer(device, config.optimizer, model.layout(), model.sharding().shard(transport.rank()),
                [&transport](std::span<uint64_t> words) { transport.merge(words); }),
      loss_scale(config.precision == "fp16") {}

std::vector<RunState::Component> RunState::components() {
  return {{"progress", &progress},
          {"train_sampler", &train_sampler},
          {"val_sampler", &val_sampler, kScores},
          {"train_meter", &train_meter, kTrainMeter},
          {"val_meter", &val_meter, kScores},
          {"schedule", &schedule, kSchedule},
          {"optimizer", &optimizer, kOptimizerState},
          {"metrics_log", &metrics},
          {"best", &best},
          {"history", &history},
          {"loss_scale", &loss_scale, 0, /*optional=*/true},
          {"skipped_images", &skipped_images, kSkippedImages, /*optional=*/true}};
}

std::vector<Payload> RunState::payloads(const Communicator& ranks, const std::string& run_record) {
  std::vector<Payload> files;
  if (ranks.is_root()) {
    Json state = Json::object();
    for (const auto& [name, component, reset_by, optional] : components()) {
      if (Json saved = component->save(); !optional || !saved.empty())
        state[name] = std::move(saved);
    }
    files.push_back(Payload::of_tensors(kModelFile, model.state_dict(), /*must_be_finite=*/true));
    if (!model.unlisted_state().empty())
      files.push_back(
          Payload::of_tensors(kBuffersFile, model.unlisted_state(), /*must_be_finite=*/true));
    files.push_back({.name = kStateFile, .text = json_text(state, 1) + "\n", .tensors = {}});
    files.push_back({.name = kRunFile, .text = run_record, .tensors = {}});
    files.push_back({.name = "history.csv", .text = history.csv(), .tensors = {}});
  }
  std::vector<TensorRef> pieces = optimizer.pieces();
  if (ranks.is_root() || !pieces.empty()) {
    files.push_back(
        Payload::of_tensors(fmt::format("{}{:05}.safetensors", kOptimizerPrefix, ranks.rank()),
                            std::move(pieces), /*must_be_finite=*/false));
  }
  return files;
}

void RunState::load(const Communicator& ranks, FileSystem& files, const Checkpoint& checkpoint,
                    uint32_t resets) {
  const std::string text = share_checkpoint_text(ranks, files, checkpoint, kStateFile);
  const std::vector<Path> optimizer_files = optimizer_files_for(ranks, checkpoint);
  ranks.agree([&] {
    reading_checkpoint(checkpoint, [&] {
      const Json state = parse_json(text);
      for (const auto& [name, component, reset_by, optional] : components()) {
        if ((resets & reset_by) == 0 && (!optional || state.contains(name)))
          component->restore(state.at(name));
      }
      load_weights(SafetensorsReader(files, checkpoint.directory / kModelFile), device,
                   model.state_dict());
      if (!model.unlisted_state().empty())
        load_weights(SafetensorsReader(files, checkpoint.directory / kBuffersFile), device,
                     model.unlisted_state());
      if ((resets & kOptimizerState) == 0)
        optimizer.load_pieces(files, optimizer_files,
                              /*may_lack=*/(resets & kNewOptimizerState) != 0);
    });
  });
  if ((resets & kScores) == 0) return;
  best.clear();
  history.start_comparing_afresh();
}

void RunState::forget_validation() {
  val_sampler = Sampler(val_sampler.config());
  val_meter = Meter();
}

std::string share_checkpoint_text(const Communicator& ranks, FileSystem& files,
                                  const Checkpoint& checkpoint, const char* name) {
  return ranks.from_root([&] {
    std::string text;
    reading_checkpoint(
        checkpoint, [&] { text = files.read_text(checkpoint.directory / name, kMaxStateBytes); });
    return text;
  });
}

void reading_checkpoint(const Checkpoint& checkpoint, const std::function<void()>& read) {
  try {
    read();
  } catch (const std::exception& error) {
    const ExitCode code = exit_code_of(error);
    throw Error(
        fmt::format("cannot resume from {}: {}", checkpoint.directory.string(), error.what()),
        code == ExitCode::kBadInput ? code : ExitCode::kRunDirectory);
  }
}

}  // namespace stint
