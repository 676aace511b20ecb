#include "stint/train/stepper.hpp"

#include <cmath>

#include "stint/base/keyed_random.hpp"
#include "stint/base/log.hpp"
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
      sync_bn_(config.sync_bn),
      max_bad_images_(config.max_bad_images),
      lane_sum_(transport, config.lanes(), state.engine.sharding()),
      train_loader_(data.train, state.train_sampler, lane_sum_.own_lanes(), workers_) {}

std::exception_ptr Stepper::run_lanes(RoundMessage& message) {
  Engine& engine = state_.engine;
  const Sampler& sampler = state_.train_sampler;
  Transport* synced_norms = sync_bn_ ? &transport_ : nullptr;
  // With synced norms, every rank makes as many passes as rank 0.
  int64_t passes_due = std::min(sampler.active_lanes(), lane_sum_.own_lanes().size());
  const std::exception_ptr failure = failure_of([&] {
    lane_sum_.sum_own_lanes(sampler.active_lanes(), [&](int64_t lane, std::span<float> gradient) {
      const Batch& batch = next_batch(train_loader_);
      const Phase phase("computing gradients");
      if (batch.samples == 0) {
        std::ranges::fill(gradient, 0.0F);
        if (sync_bn_) engine.stand_in(transport_);
      } else {
        const LaneContext context{
            make_key(Purpose::kLane, seed_, state_.progress.step, lane),
            static_cast<double>(batch.samples) / static_cast<double>(sampler.step_samples()),
            state_.loss_scale.value(), synced_norms};
        message.lanes[lane] = engine.train(batch, context, gradient, message.used,
                                           lane == 0 ? message.counters : std::span<int64_t>());
        if (engine.lacked_variance() && batch.samples == sampler.config().batch_size &&
            !std::exchange(warned_of_norms_, true)) {
          log::warn(
              "a batch norm has one value per channel, so nothing is learnt through it: raise "
              "--batch-size");
        }
      }
      --passes_due;
    });
  });
  for (; sync_bn_ && passes_due > 0; --passes_due) engine.stand_in(transport_);
  return failure;
}

StepResult Stepper::train(const Observe& observe) {
  Engine& engine = state_.engine;
  Sampler& sampler = state_.train_sampler;
  LossScale& scale = state_.loss_scale;
  const int64_t active = sampler.active_lanes();
  RoundMessage message{{},
                       std::vector<bool>(engine.layout().segments().size()),
                       std::vector<Tally>(active),
                       std::vector<int64_t>(engine.counters().size())};
  const std::exception_ptr failure = run_lanes(message);

  const Phase phase("exchanging gradients and weights");
  const std::span<float> gradient = lane_sum_.reduce_scatter(active);
  message.control = observe();
  message.control.not_finite = !kernels::all_finite(gradient);
  settle(message, failure, /*validating=*/false);

  StepResult result{.control = message.control,
                    .lr = state_.schedule.rate(state_.progress.step, sampler.epoch()),
                    .loss_scale = scale.value()};
  for (const Tally& lane : message.lanes) result.tally += lane;
  const bool loss_is_finite = std::isfinite(result.tally.loss);
  result.finite = loss_is_finite && !message.control.not_finite;
  // The loss itself is not scaled, so no scale can cure it.
  result.overflowed = !result.finite && loss_is_finite && scale.can_shrink();
  if (result.finite) {
    const Range shard = engine.sharding().shard(ranks_.rank());
    result.gradient_norm = state_.optimizer.update(
        result.lr, gradient, engine.weights().subspan(shard.begin, shard.size()), message.used,
        scale.value());
    transport_.all_gather(engine.weights());
    if (message.lanes[0].samples > 0)
      std::ranges::copy(message.counters, engine.counters().begin());
  }
  if (result.finite || result.overflowed) state_.train_meter.add(result.tally);
  if (loss_is_finite) scale.follow(result.finite);
  state_.train_meter.add_seconds(result.control.seconds);
  state_.progress.bad_steps =
      result.finite || result.overflowed ? 0 : state_.progress.bad_steps + 1;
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
