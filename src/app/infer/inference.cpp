#include "app/infer/inference.hpp"

#include "base/keyed_random.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "comm/gpu_choice.hpp"
#include "preempt/stop_watcher.hpp"
#include "train/weights_file.hpp"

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
    Device& device = transport_->device();
    FileSystem& files = posix_file_system();
    model_ = std::make_unique<FlatModel>(
        BackendRequest{config(), plan_.data.schema, device, /*validates=*/true}, 1);
    load_weights(SafetensorsReader(files, plan_.weights_file), device, model_->state_dict());
    if (plan_.start && !model_->unlisted_state().empty())
      load_weights(SafetensorsReader(files, plan_.start->directory / kBuffersFile), device,
                   model_->unlisted_state());
  });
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
