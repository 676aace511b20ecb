#include "stint/train/run_setup.hpp"

#include <ranges>

#include "stint/base/log.hpp"
#include "stint/base/name_patterns.hpp"
#include "stint/base/phase.hpp"
#include "stint/base/text.hpp"
#include "stint/checkpoint/store.hpp"
#include "stint/comm/gpu_choice.hpp"
#include "stint/config/config_warnings.hpp"
#include "stint/config/options.hpp"
#include "stint/engine/compute_settings.hpp"
#include "stint/engine/weights_file.hpp"
#include "stint/train/lane_plan.hpp"
#include "stint/train/limits.hpp"
#include "stint/train/model_files.hpp"

namespace stint {

namespace {

void load_init_weights(FileSystem& files, const TrainConfig& config, const RunState& state) {
  const Engine& engine = state.engine;
  std::vector<std::string> skipped = config.skip_weights;
  if (config.new_head) skipped.push_back(engine.head());
  try {
    const SafetensorsReader file(files, config.init_weights);
    for (const std::string& pattern : config.skip_weights) {
      const auto fits = [&](const std::string& name) { return names_tensor(pattern, name); };
      if (std::ranges::none_of(engine.state_dict(), fits, &TensorRef::name) &&
          std::ranges::none_of(std::views::keys(file.entries()), fits)) {
        throw InputError(fmt::format("neither the file nor the model has '{}'", pattern));
      }
    }
    const int64_t taken = load_weights(file, state.device, engine.state_dict(), skipped);
    log::info("took {} of the model's {} tensors from {}", taken, engine.state_dict().size(),
              config.init_weights);
  } catch (const Error& error) {
    throw InputError(
        fmt::format("--init-weights: {}\n--new-head leaves out {}, and --skip-weights any others",
                    error.what(), engine.head()));
  }
}

}  // namespace

RunSetup::RunSetup(const World& world, FileSystem& files, TrainConfig settings)
    : config(std::move(settings)), world_(world), ranks_(world.all()), files_(files) {}

void RunSetup::open_device(const std::string& wanted) {
  transport_ = open_transport(world_, wanted);
}

void RunSetup::find_start() {
  recovery = recover_run(ranks_, files_, config.run_dir);
  start = recovery.checkpoint;
  if (start && !config.resume.empty()) {
    log::info("--resume is passed over: the run directory has a checkpoint of its own");
  } else if (!config.resume.empty() && config.resume != config.run_dir) {
    start = find_checkpoint(ranks_, files_, config.resume);
  }
  ranks_.on_root([&] {
    history = LaunchHistory::read(files_, config.run_dir);
    if (start || !history.has_saved) return;
    throw RunDirectoryError(
        fmt::format("no checkpoint in {} is usable: its {} shows that it had some, and they are "
                    "gone. Restore one "
                    "from a copy, or start again in another --run-dir",
                    config.run_dir, kMetricsFile));
  });
  if (start) {
    const Checkpoint& checkpoint = *start;
    const std::string text = share_checkpoint_text(ranks_, files_, checkpoint, kRunFile);
    ranks_.agree([&] { reading_checkpoint(checkpoint, [&] { saved_ = RunRecord::parse(text); }); });
  }
  settle_lanes_and_threads(world_, files_, start ? &saved_.settings : nullptr, config);
  settle_precision();
}

/// A run keeps what `mixed` first meant, so that it can move between processors and GPUs.
void RunSetup::settle_precision() {
  if (config.precision != "mixed") return;
  config.precision = transport_->device().is_gpu() ? "fp16" : "bf16";
  if (!start || std::ranges::count(config.allow_change, "precision") > 0) return;
  const Json saved = saved_.settings.value("precision", Json());
  if (saved == "fp16" || saved == "bf16") config.precision = saved;
}

DataRequest RunSetup::data_request() const {
  DataRequest request{config.data, target_kind_of(config.loss), config.lanes(),
                      json_text(saved_.data)};
  request.for_gpu = transport_->device().is_gpu();
  return request;
}

void RunSetup::take_data(RunData loaded) {
  data = std::move(loaded);
  config.data = data.resolved;
  if (config.patience && data.validation.size() == 0) {
    throw AgreedError("--patience needs validation data", ExitCode::kBadInput);
  }
  const std::set<std::string> metrics = config.reported_metrics();
  if ((metrics.contains("rank_top1") || metrics.contains("rank_top5")) &&
      element_count(data.info.target.shape) != 1) {
    throw AgreedError("rank_top1 and rank_top5 need one target per sample, but the data has " +
                          shape_text(data.info.target.shape),
                      ExitCode::kBadInput);
  }
}

void RunSetup::build_model() {
  const Device& device = transport_->device();
  const Json graphs = settle_model_files(ranks_, config);
  record = {settings_of(config),
            parse_json(data.identity),
            init_weights_checksum(),
            parse_json(ranks_.from_root(
                [&] { return json_text(describe_machine(config, device, ranks_.size())); })),
            graphs,
            data.info.target,
            data.byte_inputs};
  if (ranks_.any(record.machine["processor"] != device.kind())) {
    log::warn(
        "the ranks run on different kinds of {}, so another layout of the ranks may give other "
        "bits",
        device.is_gpu() ? "GPU" : "processor");
  }
  ranks_.agree([&] {
    if (start) changed_ = check_resume(saved_, record, config.allow_change);
    configure_compute(compute_settings(config, device));
    state_ = std::make_unique<RunState>(config, data, *transport_);
  });
  if (start) record.init_weights = saved_.init_weights;
}

void RunSetup::rehearse() {
  Engine& engine = state_->engine;
  if (!engine.needs_rehearsal()) return;
  const Sampler first({.samples = data.train.size(),
                       .batch_size = std::min<int64_t>(2, config.batch_size),
                       .lanes = 1});
  DeviceLoader loader(state_->device, data.train, 2, /*workers=*/0);
  loader.start(first, {0, 1});
  for (int64_t tries = first.steps_per_epoch(); tries > 0; --tries) {
    const DeviceBatch batch = loader.next();
    if (batch.host.samples == 0) continue;
    engine.check(batch.host);
    try {
      engine.rehearse(batch);
    } catch (const std::exception& error) {
      if (exit_code_of(error) == ExitCode::kRunAgain) throw;
      throw InputError(
          fmt::format("{} cannot run on the first samples: {}", config.model.name, error.what()));
    }
    break;
  }
  const std::string best = config.best_metric.substr(std::string_view("val_").size());
  if (config.loss.name == kOwnLoss && best != "loss" &&
      std::ranges::count(engine.own_metrics(false), best) == 0)
    throw InputError(fmt::format("--best-metric is {}, but in validation the model gives no '{}'",
                                 config.best_metric, best));
}

bool RunSetup::has_new_graph() const {
  return !recovery.checkpoint || saved_.graphs != record.graphs;
}

/// A resume does not need the file, and only compares it if it is still there.
std::string RunSetup::init_weights_checksum() const {
  return ranks_.from_root([&]() -> std::string {
    if (config.init_weights.empty()) return "";
    if (std::filesystem::is_regular_file(config.init_weights)) {
      return checksum_of(*files_.open(config.init_weights));
    }
    if (start) return "";
    throw InputError("--init-weights: there is no file " + config.init_weights);
  });
}

void RunSetup::restore() {
  if (start) {
    state_->load(ranks_, files_, *start, changed_);
    if (changed_.contains("data") || std::ranges::count(config.allow_change, "data") > 0)
      state_->skipped_images = {};
    ranks_.on_root([&] { state_->skipped_images.check_still_bad(data); });
    if (changed_.contains("schedule")) {
      state_->schedule = Schedule(config.schedule,
                                  horizon_of(config, state_->progress.step, state_->train_sampler),
                                  config.lanes());
    }
    for (const char* name : {"init-weights", "new-head", "skip-weights"}) {
      if (changed_.contains(name))
        log::warn(
            "--{} is passed over: it is for a new run, and this one goes on from its checkpoint",
            name);
    }
    phases().step = state_->progress.step;
    settle_best(*start);
  } else if (!config.init_weights.empty()) {
    ranks_.agree([&] { load_init_weights(files_, config, *state_); });
  } else if (config.new_head || !config.skip_weights.empty()) {
    throw AgreedError("--new-head and --skip-weights need --init-weights", ExitCode::kBadInput);
  }
  ranks_.agree([&] { rehearse(); });
}

void RunSetup::settle_best(const Checkpoint& checkpoint) {
  if (!checkpoint.manifest.best) return;
  const Position best = *checkpoint.manifest.best;
  const Path path = Path(config.run_dir) / kCheckpointsFolder / best.name();
  if (ranks_.any(ranks_.is_root() && !files_.exists(path))) {
    log::warn("the best checkpoint so far, {}, is not in this run directory: `best` starts afresh",
              best.name());
    state_->best.clear();
  } else if (!state_->best.get() && !finished()) {
    log::warn(
        "the best metric or what it is measured on has changed: `best` starts afresh, and {} is "
        "kept for good",
        best.name());
    former_best = best;
  }
}

bool RunSetup::finished() const { return recovery.checkpoint && run_is_finished(config, *state_); }

void RunSetup::describe() const {
  const int64_t steps_per_epoch = state_->train_sampler.steps_per_epoch();
  log::info("data: {} training and {} validation samples of {}{}", data.train.size(),
            data.validation.size(), data.info.inputs_text(),
            data.info.classes > 0 ? fmt::format(", {} classes", data.info.classes) : "");
  if (!config.data.val_path.empty() && data.validation.size() > 0)
    log::info("validating on {}", config.data.val_path);
  for (const std::string& note : data.notes) log::info("{}", note);
  log::info("model: {} with {} parameters to train; {} loss; {} with weight decay {}; {}",
            config.model.name, state_->engine.layout().parameters(), config.loss.name,
            config.optimizer.name, config.optimizer.weight_decay.value_or(0), config.precision);
  log::info("batch: {} of {} samples, {} per epoch, {} per rank", counted(config.lanes(), "lane"),
            config.batch_size, counted(steps_per_epoch, "step"),
            counted(config.threads.value_or(1), "thread"));
  if (!start && is_model_file(config.model.name) && config.init_weights.empty())
    log::info("the weights start as the file has them, whatever --seed is");
  if (state_->device.is_gpu()) log::info("GPU: {}; {}", state_->device.kind(), transport_->name());
  if (data.shuffle_warning && !config.no_shuffle) log::warn("{}", *data.shuffle_warning);
  for (const std::string& warning : warnings_about(config, state_->device.is_gpu()))
    log::warn("{}", warning);
  if (data.info.classes == 1) log::warn("every label is 0, so there is nothing to learn");

  if (const auto warning = state_->schedule.warning(
          horizon_of(config, state_->progress.step, state_->train_sampler))) {
    log::warn("{}", *warning);
  }
  if (start) {
    log::info("resuming from {}", start->directory.string());
  } else {
    log::info("starting a new run in {}", config.run_dir);
  }
}

}  // namespace stint
