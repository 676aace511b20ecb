#include "app/infer/inference.hpp"

#include "base/keyed_random.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "comm/gpu_choice.hpp"
#include "preempt/stop_watcher.hpp"

namespace stint {

Inference::Inference(const World& world, const InferenceRequest& request)
    : Inference(world, choose_weights(world.all(), request), request.needs_targets) {}

Inference::Inference(const World& world, const StartPlan& start, bool needs_targets)
    : ranks_(world.all()),
      transport_(open_transport(world, start.config.device)),
      plan_(plan_inference(world, transport_->device(), start, needs_targets)),
      bar_(!config().no_progress) {
  const Phase phase("building the model");
  ranks_.agree([&] {
    model_ = std::make_unique<FlatModel>(
        BackendRequest{config(), plan_.data.schema, transport_->device(), /*validates=*/true,
                       plan_.use, plan_.saved.class_axis},
        1);
    for (const std::string& note : model_->try_out(dataset()).notes) log::info("{}", note);
    if (plan_.start) {
      model_->load_checkpoint(plan_.start->directory);
    } else {
      model_->load(plan_.weights_file);
      check_class_names();
    }
  });
}

/// Bare weights do not name their classes, so a class that the data lacks would shift all after it.
void Inference::check_class_names() const {
  const std::vector<std::string>& names = plan_.data.class_names;
  const int64_t outputs = model_->backend().counted_classes();
  if (plan_.use != Use::kEvaluate || plan_.data.schema.classes == 0 || names.empty() ||
      !config().data.class_names.empty() || outputs <= std::ssize(names))
    return;
  throw InputError(fmt::format(
      "the model tells {} classes apart, but the data names only {}: {}. Their numbers cannot be "
      "told from that, so list all in --class-names, or give --run-dir if Stint trained the model",
      outputs, names.size(), short_list(names)));
}

std::vector<Skip> Inference::run_lanes(DeviceLoader& loader, Range lanes,
                                       const UseBatch& use) const {
  std::vector<Skip> skipped;
  for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
    const DeviceBatch batch = loader.next();
    const Phase phase("running the model");
    skipped.insert(skipped.end(), batch.host.skipped.begin(), batch.host.skipped.end());
    if (batch.host.samples == 0) continue;
    model_->check(batch.host);
    use(lane, batch, make_key(Purpose::kValidation, config().seed, batch.host.rows.front()));
  }
  return skipped;
}

void Inference::run_round(DeviceLoader& loader, Range lanes, const UseBatch& use) {
  std::vector<Skip> skipped;
  ranks_.agree_on(failure_of([&] { skipped = run_lanes(loader, lanes, use); }));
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
