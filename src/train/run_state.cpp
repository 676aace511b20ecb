#include "train/run_state.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

namespace stint {
namespace {

constexpr std::string_view kOptimizerPrefix = "optimizer-";

Sampler training_sampler(const TrainConfig& config, const Dataset& dataset) {
  SamplerConfig pass = pass_over(dataset, config);
  pass.batch_size = config.batch_size;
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
          .batch_size = config.val_batch_size.value_or(config.batch_size),
          .lanes = config.lanes(),
          .blocks = dataset.window_rows > 0 && dataset.size() == dataset.whole_size()
                        ? dataset.blocks
                        : nullptr,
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
  Json state{{"step", step},
             {"closed_step", closed_step},
             {"validated_step", validated_step},
             {"called_off", is_called_off},
             {"bad_steps", bad_steps},
             {"seconds", seconds},
             {"count_per_sample", count_per_sample.value_or(1)},
             {"finished", finished}};
  if (tokens > 0) state.update({{"tokens", tokens}, {"tokens_before_epoch", tokens_before_epoch}});
  if (lr) state["lr"] = real_to_json(*lr);
  return state;
}

void Progress::restore(const Json& state) {
  step = count_from_json(state.at("step"));
  closed_step = count_from_json(state.at("closed_step"));
  validated_step = state.value("validated_step", closed_step);
  if (state.contains("lr")) lr = real_from_json(state["lr"]);
  is_called_off = state.value("called_off", false);
  if (state.contains("tokens")) {
    tokens = count_from_json(state["tokens"]);
    tokens_before_epoch = count_from_json(state.at("tokens_before_epoch"));
  }
  bad_steps = count_from_json(state.at("bad_steps"));
  seconds = real_from_json(state.at("seconds"));
  if (state.contains("count_per_sample"))
    count_per_sample = real_from_json(state["count_per_sample"]);
}

RunState::RunState(const TrainConfig& config, const RunData& data, Transport& transport,
                   const std::string& class_axis)
    : device(transport.device()),
      train_sampler(training_sampler(config, data.train)),
      val_sampler(pass_over(data.validation, config)),
      schedule(config.schedule, horizon_of(config, 0, train_sampler), config.lanes()),
      history(config.criterion()),
      validations(config.criterion(), /*is_optional=*/true),
      best(config.criterion()),
      model({config, data.schema, device, data.validation.size() > 0, Use::kTrain, class_axis},
            transport.size()),
      optimizer(device, config.optimizer, model.layout(), model.sharding().shard(transport.rank()),
                [&transport](std::span<uint64_t> words) { transport.merge(words); }),
      loss_scale(config.precision == "fp16"),
      reported_(config.reported_metrics()) {
  if (config.ema && transport.rank() == 0) model.keep_average();
}

std::vector<RunState::Component> RunState::components() {
  return {{"progress", &progress},
          {"train_sampler", &train_sampler},
          {"val_sampler", &val_sampler, kScores | kValidationPass},
          {"train_meter", &train_meter, kTrainMeter},
          {"val_meter", &val_meter, kScores | kValidationPass},
          {"schedule", &schedule, kSchedule},
          {"optimizer", &optimizer, kOptimizerState},
          {"metrics_log", &metrics},
          {"best", &best},
          {"history", &history},
          {"validations", &validations, 0, /*optional=*/true},
          {"loss_scale", &loss_scale, 0, /*optional=*/true},
          {"skipped_images", &skipped_images, kSkippedImages, /*optional=*/true}};
}

std::vector<Payload> RunState::payloads(const Communicator& ranks, const std::string& run_record) {
  std::vector<Payload> files;
  if (Hooks* hooks = model.hooks()) {
    model.with_buffers([&] { files = hooks->files(); });
  } else if (ranks.is_root()) {
    files = model.files();
  }
  if (ranks.is_root()) {
    Json state = Json::object();
    std::string histories;
    for (const auto& [name, component, reset_by, optional] : components()) {
      if (const auto* growing = dynamic_cast<const History*>(component)) {
        if (const std::string own = growing->json(); own != "null")
          histories += fmt::format(",\n \"{}\": {}", name, own);
      } else if (Json saved = component->save(); !optional || !saved.empty()) {
        state[name] = std::move(saved);
      }
    }
    std::string text = json_text(state, 1);
    text.insert(text.rfind('\n'), histories);
    files.push_back({.name = kStateFile, .text = text + "\n", .tensors = {}});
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
      review_scores(state, resets);
      if ((resets & kAnyChange) != 0) progress.is_called_off = false;
      if (model.hooks() == nullptr) model.load_checkpoint(checkpoint.directory);
      if ((resets & kOptimizerState) == 0)
        optimizer.load_pieces(files, optimizer_files,
                              /*may_lack=*/(resets & kNewOptimizerState) != 0);
    });
  });
}

/// Drops what the checkpoint has measured in another way than this launch would.
void RunState::review_scores(const Json& state, uint32_t resets) {
  const Json& saved = state.at("best");
  // A checkpoint that does not say which way was better shows it by its history.
  const bool turned = saved.is_object() && saved.at("metric") == history.criterion().metric &&
                      (!best.get() || (!saved.contains("mode") &&
                                       history.criterion().improves(history.best().value_or(NAN),
                                                                    best.get()->value)));
  if ((resets & kScores) != 0 || turned) {
    best.clear();
    history.start_comparing_afresh();
    validations.start_comparing_afresh();
  }
  const auto lacks = [&](const std::string& name) {
    return std::isnan(find_metric(name)->value(val_meter.total()));
  };
  const bool has_counts = state.at("val_meter").contains("loss_count");
  if (!has_counts || std::ranges::any_of(reported_, lacks)) forget_validation();
  // Without counts, it has added up perplexities and RMSEs as they were.
  const std::vector<std::string> own = model.backend().own_metrics(/*training=*/true);
  Tally unknown;
  for (size_t i = 0; i < own.size() && !has_counts && train_meter.total().samples > 0; ++i) {
    if (merging_of(own[i]) == Merging::kLogarithm || merging_of(own[i]) == Merging::kSquare)
      unknown.own[i].sum = NAN;
  }
  train_meter.add(unknown);
}

void RunState::begin(const Beginning& beginning) {
  if (Hooks* hooks = model.hooks()) {
    model.with_buffers([&] {
      if (const auto count = hooks->begin(beginning)) progress.count_per_sample = count;
    });
  }
  if (model.average().empty()) return;
  const Path file = beginning.checkpoint / kAverageFile;
  const bool is_saved = std::ranges::count(beginning.files, kAverageFile) > 0;
  if (is_saved && model.hooks() != nullptr) return;
  device.copy(model.weights(), model.average());
  if (is_saved) model.load_average(file);
}

void RunState::notify(const char* event, const Json& record) {
  Hooks* hooks = model.hooks();
  if (hooks == nullptr) return;
  Reply reply;
  model.with_buffers(
      [&] { reply = hooks->notify(event, progress.step, train_sampler.epoch(), record); });
  progress.is_called_off |= reply.finishes;
  if (reply.logged.empty()) return;
  Json logged{{"event", "log"}, {"step", progress.step}};
  for (const auto& [name, value] : reply.logged) logged[name] = value;
  if (record.contains("partial")) return metrics.add_provisional(logged);
  // These come when the cluster has it so, and must not shift the numbers of the other records.
  const std::string_view name = event;
  name == "start" || name == "checkpoint" || name == "stop" ? metrics.add_event(logged)
                                                            : metrics.add_progress(logged);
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
        code == ExitCode::kBadInput || code == ExitCode::kRunAgain ? code
                                                                   : ExitCode::kRunDirectory);
  }
}

}  // namespace stint
