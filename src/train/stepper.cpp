#include "stint/train/stepper.hpp"

#include <cmath>

#include "stint/base/keyed_random.hpp"
#include "stint/base/phase.hpp"
#include "stint/device/kernels.hpp"

namespace stint {

Stepper::Stepper(Communicator ranks, Transport& transport, const TrainConfig& config,
                 const RunData& data, RunState& state)
    : ranks_(std::move(ranks)),
      transport_(transport),
      data_(data),
      state_(state),
      seed_(config.seed),
      workers_(static_cast<int>(config.num_workers)),
      max_bad_images_(config.max_bad_images),
      lane_sum_(transport, config.lanes(), state.engine.sharding()),
      train_loader_(data.train, state.train_sampler, lane_sum_.own_lanes(), workers_) {}

StepResult Stepper::train(const Observe& observe) {
  Engine& engine = state_.engine;
  Sampler& sampler = state_.train_sampler;
  const int64_t active = sampler.active_lanes();
  RoundMessage message{
      {}, std::vector<bool>(engine.layout().segments().size()), std::vector<Tally>(active)};

  const std::exception_ptr failure = failure_of([&] {
    lane_sum_.sum_own_lanes(active, [&](int64_t lane, std::span<float> gradient) {
      const Batch& batch = next_batch(train_loader_);
      if (batch.samples == 0) {
        std::ranges::fill(gradient, 0.0F);
        return;
      }
      const Phase phase("computing gradients");
      const LaneContext context{
          make_key(Purpose::kLane, seed_, state_.progress.step, lane),
          static_cast<double>(batch.samples) / static_cast<double>(sampler.step_samples())};
      message.lanes[lane] = engine.train(batch, context, gradient, message.used);
    });
  });

  const Phase phase("exchanging gradients and weights");
  const std::span<const float> gradient = lane_sum_.reduce_scatter(active);
  message.control = observe();
  message.control.not_finite = !kernels::all_finite(gradient);
  settle(message, failure, /*validating=*/false);

  StepResult result{
      message.control, {}, state_.schedule.rate(state_.progress.step, sampler.epoch()), false};
  for (const Tally& lane : message.lanes) result.tally += lane;
  result.finite = !message.control.not_finite && std::isfinite(result.tally.loss);
  if (result.finite) {
    const Range shard = engine.sharding().shard(ranks_.rank());
    state_.optimizer.update(result.lr, gradient,
                            engine.weights().subspan(shard.begin, shard.size()), message.used);
    transport_.all_gather(engine.weights());
    state_.train_meter.add(result.tally);
  }
  state_.train_meter.add_seconds(result.control.seconds);
  state_.progress.bad_steps = result.finite ? 0 : state_.progress.bad_steps + 1;
  phases().step = ++state_.progress.step;
  sampler.advance();
  return result;
}

Control Stepper::validate(const Observe& observe) {
  const Phase phase("validating");
  Sampler& sampler = state_.val_sampler;
  RoundMessage message{{}, {}, std::vector<Tally>(sampler.active_lanes())};
  const std::exception_ptr failure = failure_of([&] {
    if (!val_loader_)
      val_loader_.emplace(data_.validation, sampler, lane_sum_.own_lanes(), workers_);
    const Range lanes = intersect(lane_sum_.own_lanes(), {0, sampler.active_lanes()});
    for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
      const Batch& batch = next_batch(*val_loader_);
      if (batch.samples > 0) message.lanes[lane] = state_.engine.evaluate(batch);
    }
  });
  message.control = observe();
  settle(message, failure, /*validating=*/true);

  for (const Tally& lane : message.lanes) state_.val_meter.add(lane);
  state_.val_meter.add_seconds(message.control.seconds);
  sampler.advance();
  return message.control;
}

void Stepper::reset_validation() {
  val_loader_.reset();
  state_.forget_validation();
}

const Batch& Stepper::next_batch(Loader& loader) {
  const Phase phase("reading data");
  const Batch& batch = loader.next();
  skipped_.insert(skipped_.end(), batch.skipped.begin(), batch.skipped.end());
  return batch;
}

void Stepper::settle(RoundMessage& message, const std::exception_ptr& failure, bool validating) {
  message.control.skipped_images = !skipped_.empty();
  message.control.lane_failed = failure != nullptr;
  message.merge(ranks_);
  if (message.control.lane_failed) ranks_.agree_on(failure);
  if (message.control.skipped_images)
    state_.skipped_images.add(ranks_, validating, std::exchange(skipped_, {}), max_bad_images_);
  state_.progress.seconds += message.control.seconds;
}

}  // namespace stint
