#include "train/stepper.hpp"

#include <cmath>

#include <fmt/format.h>
#include "base/keyed_random.hpp"
#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/time_spent.hpp"

namespace stint {

namespace {

/// Runs `work`. If that runs out of memory, the error names smaller lanes that make the same step.
void advising_on_memory(const TrainConfig& config, const std::function<void()>& work) {
  try {
    work();
  } catch (const OutOfMemory& error) {
    if (config.batch_size == 1) throw;
    const int64_t global = config.lanes() * config.batch_size;
    int64_t smaller = config.batch_size / 2;
    while (global % smaller != 0) --smaller;
    throw Error(fmt::format(
        "{}\nSmaller lanes need less memory, and keep the global batch: try --batch-size {} "
        "--global-batch-size {}{}. If the run has a checkpoint, add --allow-change batch-size",
        error.what(), smaller, global,
        config.schedule.scale_lr ? fmt::format(" --lr {}, since --scale-lr goes by the lanes",
                                               config.schedule.lr * static_cast<double>(smaller) /
                                                   static_cast<double>(config.batch_size))
                                 : ""));
  }
}

}  // namespace

Stepper::Stepper(Communicator ranks, Transport& transport, const TrainConfig& config,
                 const RunData& data, RunState& state)
    : ranks_(std::move(ranks)),
      transport_(transport),
      device_(transport.device()),
      config_(config),
      state_(state),
      // Synced norms use the transport during a lane, at other points on other ranks.
      lane_sum_(transport, config.lanes(), state.model.sharding(),
                {.native = config.reduce == "native", .overlap = !config.sync_bn}),
      report_(transport,
              std::min(config.lanes(), std::max(data.train.size(), data.validation.size())),
              std::ssize(state.model.counters())),
      train_loader_(device_, data.train, config.batch_size, static_cast<int>(config.num_workers)),
      val_loader_(device_, data.validation, config.batch_size,
                  static_cast<int>(config.num_workers)) {
  train_loader_.start(state.train_sampler, lane_sum_.own_lanes());
}

void Stepper::connect() {
  if (device_.is_gpu()) lane_sum_.connect();
}

std::exception_ptr Stepper::run_lanes(std::vector<bool>& used) {
  FlatModel& model = state_.model;
  const Sampler& sampler = state_.train_sampler;
  // Synced norms are collective, so each rank must go through as many lanes as rank 0, with samples
  // or without.
  int64_t lanes_due = std::min(sampler.active_lanes(), lane_sum_.own_lanes().size());
  bool in_model = false;
  const auto run_lane = [&](int64_t lane, std::span<float> gradient, const Ready& ready) {
    const DeviceBatch batch = next_batch(train_loader_);
    const Phase phase("computing gradients");
    const ScopedTimer timer(Activity::kCompute);
    const std::span<int64_t> counters = lane == 0 ? report_.counters() : std::span<int64_t>();
    if (batch.host.samples == 0) {
      device_.zero(gradient);
      if (lane == 0) device_.copy(model.counters(), counters);
      if (config_.sync_bn) model.join_collectives(transport_);
    } else {
      const LaneContext context{make_key(Purpose::kLane, config_.seed, state_.progress.step, lane),
                                /*training=*/true, report_.place_of(lane),
                                config_.sync_bn ? &transport_ : nullptr};
      const double share =
          static_cast<double>(batch.host.samples) / static_cast<double>(sampler.step_samples());
      model.check(batch.host);
      in_model = true;
      model.train(batch, context, share, state_.loss_scale.value(), {gradient, used, ready},
                  counters);
      in_model = false;
    }
    --lanes_due;
  };
  const std::exception_ptr failure = failure_of([&] {
    advising_on_memory(config_, [&] { lane_sum_.sum_own_lanes(sampler.active_lanes(), run_lane); });
  });
  // A lane that failed inside the model has joined only some of its collectives. The other ranks
  // are still waiting in one, so they cannot be told of the error.
  if (config_.sync_bn && in_model) std::rethrow_exception(failure);
  for (; config_.sync_bn && lanes_due > 0; --lanes_due) model.join_collectives(transport_);
  return failure;
}

void Stepper::update(std::span<float> gradient, double lr, const std::vector<bool>& used) {
  FlatModel& model = state_.model;
  for (const Range piece : model.sharding().shard(ranks_.rank()))
    device_.run(
        kernels::FiniteCheck{gradient.data() + piece.begin, piece.size(), report_.not_finite()});
  report_.merge();
  device_.order(Stream::kSave, Stream::kCompute);
  {
    const ScopedTimer timer(Activity::kUpdate);
    state_.optimizer.update({lr, gradient, model.weights(), report_.not_finite(),
                             report_.gradient_norm(), state_.loss_scale.value()},
                            used);
  }
  device_.run(kernels::CopyUnlessSkipped{report_.counters().data(), model.counters().data(),
                                         std::ssize(model.counters()), report_.not_finite()});
  // The report is queued first, so that the host can start the next step while the weights travel.
  report_.start_reading();
  transport_.gather_shards(model.sharding(), model.weights());
}

StepResult Stepper::train(const Observe& observe) {
  const ScopedTimer timer(Activity::kExchange);
  Sampler& sampler = state_.train_sampler;
  LossScale& scale = state_.loss_scale;
  RoundMessage message{{}, std::vector<bool>(state_.model.layout().segments().size())};
  report_.begin(sampler.active_lanes());
  const std::exception_ptr failure = run_lanes(message.used);

  const Phase phase("exchanging gradients and weights");
  const std::span<float> gradient = lane_sum_.reduce_scatter();
  message.control = observe();
  merge_message(message, failure, /*validating=*/false);
  StepResult result{.control = message.control,
                    .lr = state_.schedule.rate(state_.progress.step, sampler.epoch()),
                    .loss_scale = scale.value()};
  update(gradient, result.lr, message.used);
  prefetch(train_loader_);

  const RoundReport::Findings findings = report_.finish_reading();
  for (const kernels::Score& score : findings.scores) {
    result.tally += state_.model.tally_of(score);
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

void Stepper::warn_of_norms(const kernels::Score& score) {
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
  const ScopedTimer timer(Activity::kExchange);
  Sampler& sampler = state_.val_sampler;
  report_.begin(sampler.active_lanes());
  const auto run_own_lanes = [&] {
    const ScopedTimer computing(Activity::kCompute);
    if (!val_loader_.started()) val_loader_.start(sampler, lane_sum_.own_lanes());
    const Range lanes = intersect(lane_sum_.own_lanes(), {0, sampler.active_lanes()});
    for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
      const DeviceBatch batch = next_batch(val_loader_);
      if (batch.host.samples == 0) continue;
      state_.model.check(batch.host);
      state_.model.evaluate(batch,
                            make_key(Purpose::kValidation, config_.seed, batch.host.rows.front()),
                            report_.place_of(lane));
    }
    prefetch(val_loader_);
  };
  const std::exception_ptr failure =
      failure_of([&] { advising_on_memory(config_, run_own_lanes); });
  RoundMessage message{observe(), {}};
  merge_message(message, failure, /*validating=*/true);
  report_.merge();
  report_.start_reading();

  for (const kernels::Score& score : report_.finish_reading().scores)
    state_.val_meter.add(state_.model.tally_of(score));
  state_.val_meter.add_seconds(message.control.seconds);
  sampler.advance();
  return message.control;
}

void Stepper::reset_validation() {
  val_loader_.stop();
  state_.forget_validation();
}

DeviceBatch Stepper::next_batch(DeviceLoader& loader) {
  const ScopedTimer timer(Activity::kData);
  const DeviceBatch batch = loader.next();
  skipped_.insert(skipped_.end(), batch.host.skipped.begin(), batch.host.skipped.end());
  return batch;
}

void Stepper::prefetch(DeviceLoader& loader) {
  const ScopedTimer timer(Activity::kData);
  loader.prefetch();
}

void Stepper::merge_message(RoundMessage& message, const std::exception_ptr& failure,
                            bool validating) {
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
