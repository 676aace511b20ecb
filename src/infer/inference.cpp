#include "stint/infer/inference.hpp"

#include "stint/base/keyed_random.hpp"
#include "stint/base/log.hpp"
#include "stint/base/phase.hpp"
#include "stint/base/text.hpp"
#include "stint/comm/gpu_choice.hpp"
#include "stint/config/options.hpp"
#include "stint/data/blank_targets.hpp"
#include "stint/data/data_identity.hpp"
#include "stint/engine/compute_settings.hpp"
#include "stint/engine/weights_file.hpp"
#include "stint/preempt/stop_watcher.hpp"
#include "stint/train/lane_plan.hpp"

namespace stint {

Inference::Inference(const World& world, const InferenceRequest& request)
    : ranks_(world.all()),
      weights_(choose_weights(ranks_, request)),
      transport_(open_transport(world, config().device)),
      bar_(!config().no_progress) {
  TrainConfig& settings = weights_.config;
  if (settings.precision == "mixed")
    settings.precision = transport_->device().is_gpu() ? "fp16" : "bf16";
  if (!settings.global_batch_size) settings.global_batch_size = ranks_.size() * settings.batch_size;
  if (!settings.threads) settings.threads = share_of_cores(world);
  // A model with its own loss takes targets, so their shape must be known.
  load_data(world,
            request.needs_targets || (settings.loss.name == kOwnLoss && !weights_.record.target));
  // Before the model is built, since the data's shape explains weights that do not fit.
  log::info("{} of {}, with {}", counted(dataset().size(), "sample"), data_.info.inputs_text(),
            weights_.file.string());

  const Phase phase("building the model");
  ranks_.agree([&] {
    configure_compute(compute_settings(settings, transport_->device()));
    FileSystem& files = posix_file_system();
    const SafetensorsReader file(files, weights_.file);
    build_engine(data_.info);
    if (!weights_.record.target && !is_model_file(settings.model.name)) fit_head(file, data_.info);
    load_weights(file, transport_->device(), engine_->state_dict());
    if (weights_.checkpoint && !engine_->unlisted_state().empty()) {
      load_weights(SafetensorsReader(files, weights_.file.parent_path() / kBuffersFile),
                   transport_->device(), engine_->unlisted_state());
    }
  });
}

void Inference::load_data(const World& world, bool needs_targets) {
  const Phase phase("loading data");
  const RunRecord& record = weights_.record;
  DataRequest request{config().data, target_kind_of(config().loss), config().lanes(),
                      json_text(record.data)};
  request.for_gpu = transport_->device().is_gpu();
  request.validates_all = weights_.uses_all_data;
  if (!needs_targets && weights_.uses_all_data) request.kind = TargetKind::kNone;
  data_ = load_run_data(world, request, stop_if_signalled);
  if (dataset().size() == 0)
    throw AgreedError("the run has no validation data: give --data-path", ExitCode::kBadInput);
  if (weights_.checkpoint && !weights_.uses_all_data) {
    std::optional<std::string> difference =
        data_difference(record.data, parse_json(data_.identity));
    const Json settings = settings_of(config());
    for (const char* name : {"split-seed", "split-by", "val-fraction"}) {
      if (const Json saved = record.settings.value(name, Json()); saved != settings[name])
        difference = fmt::format("its --{} was {}", name, setting_text(saved));
    }
    if (difference) {
      log::warn(
          "this may not be the run's validation split, and may hold rows that it trained on: {}",
          *difference);
    }
  }
  if (record.byte_inputs == !data_.byte_inputs)
    log::warn("only bytes are divided by 255, so {} are and {} are not",
              data_.byte_inputs ? "these inputs" : "the run's inputs",
              data_.byte_inputs ? "the run's" : "these");
  targets_are_blank_ = request.kind == TargetKind::kNone;
  if (!targets_are_blank_) return;
  const bool has_classes = target_kind_of(config().loss) == TargetKind::kClass;
  data_.info.classes = config().data.num_classes.value_or(has_classes ? 1 : 0);
  data_.info.target =
      record.target.value_or(TensorSpec{has_classes ? DType::kInt64 : DType::kFloat32, {}});
  data_.validation.source = with_blank_targets(data_.validation.source, data_.info.target);
}

void Inference::build_engine(const SourceInfo& info) {
  const TrainConfig& settings = config();
  engine_.reset();
  engine_ =
      std::make_unique<Engine>(EngineConfig{settings.model, settings.loss, settings.precision,
                                            settings.seed, settings.batch_size, /*validates=*/true},
                               info, transport_->device());
}

void Inference::fit_head(const SafetensorsReader& file, SourceInfo info) {
  const std::string name = engine_->head() + ".weight";
  const auto stored = file.entries().find(name);
  const auto own = std::ranges::find(engine_->state_dict(), name, &TensorRef::name);
  if (stored == file.entries().end() || own == engine_->state_dict().end() ||
      stored->second.shape.empty() || stored->second.shape == own->spec.shape ||
      !info.target.shape.empty()) {
    return;
  }
  const int64_t width = stored->second.shape.front();
  if (info.classes > 0) {
    info.classes = std::max(info.classes, width);
  } else if (targets_are_blank_) {
    info.target.shape = {width};
    data_.validation.source = with_blank_targets(data_.validation.source, info.target);
  }
  build_engine(info);
}

void Inference::run_lanes(
    DeviceLoader& loader, Range lanes, std::vector<Skip>& skipped,
    const std::function<void(int64_t, const DeviceBatch&, uint64_t)>& use) const {
  for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
    const DeviceBatch batch = loader.next();
    const Phase phase("running the model");
    skipped.insert(skipped.end(), batch.host.skipped.begin(), batch.host.skipped.end());
    if (batch.host.samples == 0) continue;
    engine_->check(batch.host);
    use(lane, batch, make_key(Purpose::kValidation, config().seed, batch.host.rows.front()));
  }
}

void Inference::settle_round(const std::exception_ptr& failure, const std::vector<Skip>& skipped) {
  ranks_.agree_on(failure);
  if (ranks_.any(!skipped.empty()))
    skipped_.add(ranks_, /*validating=*/true, skipped, config().max_bad_images);
}

void Inference::show_progress(const Sampler& sampler) {
  constexpr double kSecondsBetweenLines = 30;
  if (!first_shown_) {
    first_shown_ = sampler.position();
    since_first_.lap();
    return;
  }
  const auto all = static_cast<double>(sampler.config().samples);
  const auto done = static_cast<double>(sampler.position());
  const double speed =
      static_cast<double>(sampler.position() - *first_shown_) / since_first_.seconds();
  const auto figures = [&] {
    return fmt::format("{:.0f} of {:.0f}  {:.0f} samples/s", done, all, speed);
  };
  if (bar_.is_due()) bar_.draw(done / all, (all - done) / speed, figures());
  if (since_line_.seconds() < kSecondsBetweenLines) return;
  since_line_.lap();
  log::routine("{}", figures());
}

void stop_together(const Communicator& ranks, uint64_t bits, const std::function<void()>& before) {
  ranks.merge_bits({&bits, 1});
  if (bits == 0) return;
  before();
  throw AgreedError(
      fmt::format("stopped ({}). Run the same command again", StopReasons::name(bits)),
      ExitCode::kRunAgain);
}

}  // namespace stint
