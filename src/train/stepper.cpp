#include "stint/train/stepper.hpp"

#include <cmath>

#include "stint/base/keyed_random.hpp"
#include "stint/base/log.hpp"
#include "stint/base/phase.hpp"
#include "stint/base/time_spent.hpp"
#include "stint/train/lane_plan.hpp"

namespace stint {

Stepper::Stepper(Communicator ranks, Transport& transport, const TrainConfig& config,
                 const RunData& data, RunState& state)
    : ranks_(std::move(ranks)),
      transport_(transport),
      device_(transport.device()),
      config_(config),
      state_(state),
      // Synced norms use the transport during a lane, at other points on other ranks.
      lane_sum_(transport, config.lanes(), state.engine.sharding(),
                {.native = config.reduce == "native", .overlap = !config.sync_bn}),
      report_(transport,
              std::min(config.lanes(), std::max(data.train.size(), data.validation.size())),
              std::ssize(state.engine.counters())),
      train_loader_(device_, data.train, config.batch_size, static_cast<int>(config.num_workers)),
      val_loader_(device_, data.validation, config.batch_size,
                  static_cast<int>(config.num_workers)) {
  train_loader_.start(state.train_sampler, lane_sum_.own_lanes());
}

void Stepper::connect() {
  if (device_.is_gpu()) lane_sum_.connect();
}

std::exception_ptr Stepper::run_lanes(std::vector<bool>& used) {
  Engine& engine = state_.engine;
  const Sampler& sampler = state_.train_sampler;
  // With synced norms, every rank makes as many passes as rank 0.
  int64_t passes_due = std::min(sampler.active_lanes(), lane_sum_.own_lanes().size());
  bool broke_off = false;
  const auto run_lane = [&](int64_t lane, std::span<float> gradient, const Ready& ready) {
    const DeviceBatch batch = next_batch(train_loader_);
    const Phase phase("computing gradients");
    const Spending spending(Activity::kCompute);
    const std::span<int64_t> counters = lane == 0 ? report_.counters() : std::span<int64_t>();
    if (batch.host.samples == 0) {
      device_.zero(gradient);
      if (lane == 0) device_.copy(engine.counters(), counters);
      if (config_.sync_bn) engine.stand_in(transport_);
    } else {
      const LaneContext context{
          make_key(Purpose::kLane, config_.seed, state_.progress.step, lane),
          static_cast<double>(batch.host.samples) / static_cast<double>(sampler.step_samples()),
          state_.loss_scale.value(), config_.sync_bn ? &transport_ : nullptr};
      engine.check(batch.host);
      broke_off = true;
      engine.train(batch, context, {gradient, used, counters, report_.place_of(lane), ready});
      broke_off = false;
    }
    --passes_due;
  };
  const std::exception_ptr failure = failure_of([&] {
    advising_on_memory(config_, [&] { lane_sum_.sum_own_lanes(sampler.active_lanes(), run_lane); });
  });
  // A pass that broke off has joined only some of its collectives, so the ranks cannot agree on it.
  if (config_.sync_bn && broke_off) std::rethrow_exception(failure);
  for (; config_.sync_bn && passes_due > 0; --passes_due) engine.stand_in(transport_);
  return failure;
}

void Stepper::update(std::span<float> gradient, double lr, const std::vector<bool>& used) {
  Engine& engine = state_.engine;
  for (const Range piece : engine.sharding().shard(ranks_.rank()))
    device_.run(
        passes::FiniteCheck{gradient.data() + piece.begin, piece.size(), report_.not_finite()});
  report_.merge();
  device_.order(Stream::kSave, Stream::kCompute);
  {
    const Spending spending(Activity::kUpdate);
    state_.optimizer.update({lr, gradient, engine.weights(), report_.not_finite(),
                             report_.gradient_norm(), state_.loss_scale.value()},
                            used);
  }
  device_.run(passes::CopyUnlessSkipped{report_.counters().data(), engine.counters().data(),
                                        std::ssize(engine.counters()), report_.not_finite()});
  // Ahead of the weights, which then travel while the host starts the next step.
  report_.start_reading();
  transport_.gather_shards(engine.sharding(), engine.weights());
}

StepResult Stepper::train(const Observe& observe) {
  const Spending spending(Activity::kExchange);
  Sampler& sampler = state_.train_sampler;
  LossScale& scale = state_.loss_scale;
  RoundMessage message{{}, std::vector<bool>(state_.engine.layout().segments().size())};
  report_.begin(sampler.active_lanes());
  const std::exception_ptr failure = run_lanes(message.used);

  const Phase phase("exchanging gradients and weights");
  const std::span<float> gradient = lane_sum_.reduce_scatter();
  message.control = observe();
  settle(message, failure, /*validating=*/false);
  StepResult result{.control = message.control,
                    .lr = state_.schedule.rate(state_.progress.step, sampler.epoch()),
                    .loss_scale = scale.value()};
  update(gradient, result.lr, message.used);
  prefetch(train_loader_);

  const RoundReport::Findings findings = report_.finish_reading();
  for (const passes::Score& score : findings.scores) {
    result.tally += state_.engine.tally_of(score);
    warn_of_norms(score);
  }
  const bool loss_is_finite = std::isfinite(result.tally.loss);
  result.finite = !findings.not_finite;
  // The loss itself is not scaled, so no scale can cure it.
  result.overflowed = !result.finite && loss_is_finite && scale.can_shrink();
  if (result.finite) state_.optimizer.count_update(message.used);
  if (result.finite && state_.optimizer.clips()) result.gradient_norm = findings.gradient_norm;
  if (result.finite || result.overflowed) state_.train_meter.add(result.tally);
  if (loss_is_finite) scale.follow(result.finite);
  state_.train_meter.add_seconds(result.control.seconds);
  state_.progress.bad_steps =
      result.finite || result.overflowed ? 0 : state_.progress.bad_steps + 1;
  phases().step = ++state_.progress.step;
  sampler.advance();
  return result;
}

void Stepper::warn_of_norms(const passes::Score& score) {
  if (score.lacked_variance == 0 || !std::isfinite(score.mean_loss) ||
      score.samples < config_.batch_size || std::exchange(warned_of_norms_, true)) {
    return;
  }
  log::warn(
      "a batch norm has one value per channel, so nothing is learnt through it: raise "
      "--batch-size");
}

Control Stepper::validate(const Observe& observe) {
  const Phase phase("validating");
  const Spending spending(Activity::kExchange);
  Sampler& sampler = state_.val_sampler;
  report_.begin(sampler.active_lanes());
  const auto run_own_lanes = [&] {
    const Spending computing(Activity::kCompute);
    if (!val_loader_.started()) val_loader_.start(sampler, lane_sum_.own_lanes());
    const Range lanes = intersect(lane_sum_.own_lanes(), {0, sampler.active_lanes()});
    for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
      const DeviceBatch batch = next_batch(val_loader_);
      if (batch.host.samples == 0) continue;
      state_.engine.check(batch.host);
      state_.engine.evaluate(batch,
                             make_key(Purpose::kValidation, config_.seed, batch.host.rows.front()),
                             report_.place_of(lane));
    }
    prefetch(val_loader_);
  };
  const std::exception_ptr failure =
      failure_of([&] { advising_on_memory(config_, run_own_lanes); });
  RoundMessage message{observe(), {}};
  settle(message, failure, /*validating=*/true);
  report_.merge();
  report_.start_reading();

  for (const passes::Score& score : report_.finish_reading().scores)
    state_.val_meter.add(state_.engine.tally_of(score));
  state_.val_meter.add_seconds(message.control.seconds);
  sampler.advance();
  return message.control;
}

void Stepper::reset_validation() {
  val_loader_.stop();
  state_.forget_validation();
}

DeviceBatch Stepper::next_batch(DeviceLoader& loader) {
  const Spending spending(Activity::kData);
  const DeviceBatch batch = loader.next();
  skipped_.insert(skipped_.end(), batch.host.skipped.begin(), batch.host.skipped.end());
  return batch;
}

void Stepper::prefetch(DeviceLoader& loader) {
  const Spending spending(Activity::kData);
  loader.prefetch();
}

void Stepper::settle(RoundMessage& message, const std::exception_ptr& failure, bool validating) {
  message.control.skipped_images = !skipped_.empty();
  message.control.lane_failed = failure != nullptr;
  message.merge(ranks_);
  if (message.control.lane_failed) ranks_.agree_on(failure);
  if (message.control.skipped_images) {
    state_.skipped_images.add(ranks_, validating, std::exchange(skipped_, {}),
                              config_.max_bad_images);
  }
  state_.progress.seconds += message.control.seconds;
}

}  // namespace stint
