#include "train/stepper.hpp"

#include <fmt/format.h>

#include <cmath>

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
                 const RunData& data, RunState& state, LaunchHistory earlier)
    : ranks_(std::move(ranks)),
      transport_(transport),
      device_(transport.device()),
      config_(config),
      state_(state),
      first_step_(state.progress.step),
      window_(config.data.window.value_or(0)),
      is_upgraded_(state.progress.step > 0 && !state.progress.count_per_sample),
      hooks_(state.model.hooks()),
      audit_(ranks_.is_root(), config, state, std::move(earlier)),
      // Synced norms use the transport during a lane, at other points on other ranks.
      lane_sum_(transport, config.lanes(), state.model.sharding(),
                {.native = config.reduce == "native", .overlap = !config.sync_bn}),
      report_(transport,
              std::min(config.lanes(), std::max(data.train.size(), data.validation.size())),
              std::ssize(state.model.counters()), state.model.counted_classes()),
      train_loader_(device_, data.train, config.batch_size,
                    state.model.hooks() != nullptr ? 0 : static_cast<int>(config.num_workers)),
      val_loader_(device_, data.validation, state.val_sampler.config().batch_size,
                  state.model.hooks() != nullptr ? 0 : static_cast<int>(config.num_workers)) {
  train_loader_.start(state.train_sampler, lane_sum_.own_lanes());
}

void Stepper::connect() {
  if (device_.is_gpu()) lane_sum_.connect();
  if (hooks_ == nullptr) return;
  for (const Buffer<float>& gradient : lane_sum_.gradients()) hooks_->share(gradient);
  hooks_->start_loading(/*training=*/true, state_.train_sampler, lane_sum_.own_lanes(),
                        first_step_);
}

double Stepper::planned_count(const Sampler& sampler) const {
  return static_cast<double>(sampler.step_samples()) * state_.progress.count_per_sample.value_or(1);
}

bool Stepper::run_lane(const Sampler& sampler, int64_t lane, const GradientOutput& output) {
  FlatModel& model = state_.model;
  const DeviceBatch batch = next_batch(train_loader_);
  const Phase phase("computing gradients");
  const ScopedTimer timer(Activity::kCompute);
  const std::span<int64_t> counters = lane == 0 ? report_.counters() : std::span<int64_t>();
  if (batch.host.samples == 0) {
    device_.zero(output.gradient);
    if (lane == 0) device_.copy(model.counters(), counters);
    if (config_.sync_bn) model.join_collectives(transport_);
    return false;
  }
  const LaneContext context{make_key(Purpose::kLane, config_.seed, state_.progress.step, lane),
                            /*training=*/true, report_.place_of(lane),
                            config_.sync_bn ? &transport_ : nullptr};
  const auto samples = static_cast<double>(batch.host.samples);
  const kernels::StepFactors factors{samples / planned_count(sampler) * state_.loss_scale.value(),
                                     samples / static_cast<double>(sampler.step_samples())};
  model.check(batch.host);
  in_model_ = true;
  model.train(batch, context, factors, output, counters);
  in_model_ = false;
  return true;
}

std::exception_ptr Stepper::run_lanes(std::vector<bool>& used, bool audits) {
  const Sampler& sampler = state_.train_sampler;
  // Synced norms are collective, so each rank must go through as many lanes as rank 0, with samples
  // or without.
  int64_t lanes_due = std::min(sampler.active_lanes(), lane_sum_.own_lanes().size());
  const auto run = [&](int64_t lane, std::span<float> gradient, const Ready& ready) {
    if (run_lane(sampler, lane, {gradient, used, ready}) && lane == 0 && audits)
      audit_.see_lane(gradient, report_.place_of(0).score);
    --lanes_due;
  };
  const std::exception_ptr failure = failure_of([&] {
    advising_on_memory(config_, [&] { lane_sum_.sum_own_lanes(sampler.active_lanes(), run); });
  });
  // A lane that failed inside the model has joined only some of its collectives. The other ranks
  // are still waiting in one, so they cannot be told of the error.
  if (config_.sync_bn && in_model_) std::rethrow_exception(failure);
  for (; config_.sync_bn && lanes_due > 0; --lanes_due) state_.model.join_collectives(transport_);
  return failure;
}

void Stepper::leave_lane_for_audit() {
  if (!audit_.is_on()) return;
  Sampler sampler = state_.train_sampler;
  if (sampler.exhausted()) sampler.start_next_epoch();
  std::vector<bool> used(state_.model.layout().segments().size());
  report_.begin(1);
  // The next launch meets any error in its turn.
  failure_of([&] {
    if (run_lane(sampler, 0, {lane_sum_.scratch(), used, Ready()}))
      audit_.see_lane(lane_sum_.scratch(), report_.place_of(0).score);
  });
}

void Stepper::update(std::span<float> gradient, double& lr, std::vector<bool>& used) {
  FlatModel& model = state_.model;
  for (const Range piece : model.sharding().shard(ranks_.rank()))
    device_.run(
        kernels::FiniteCheck{gradient.data() + piece.begin, piece.size(), report_.not_finite()});
  report_.merge();
  report_.weigh(planned_count(state_.train_sampler), state_.train_sampler.step_samples());
  device_.order(Stream::kSave, Stream::kCompute);
  {
    const ScopedTimer timer(Activity::kUpdate);
    const ParameterGroups* groups = hooks_ != nullptr ? hooks_->groups(lr) : nullptr;
    double loss_scale = state_.loss_scale.value();
    bool is_shown = hooks_ != nullptr && hooks_->takes_gradient();
    if (is_shown) {
      report_.start_reading();
      const RoundReport::Findings findings = report_.finish_reading();
      is_shown = !findings.is_skipped;
      if (is_shown) {
        transport_.gather_shards(model.sharding(), gradient);
        hooks_->before_update(gradient, findings.factor / loss_scale, used);
        // The script has applied both factors, and this makes the kernel's cancel.
        loss_scale = findings.factor;
        groups = hooks_->groups(lr);
      }
    }
    state_.optimizer.update({lr, gradient, model.weights(), report_.skip(), report_.gradient_norm(),
                             loss_scale, report_.factors(), groups},
                            used);
    if (is_shown)
      hooks_->after_update(state_.optimizer.clips() ? report_.gradient_norm() : nullptr, transport_,
                           model.weights());
  }
  device_.run(kernels::CopyUnlessSkipped{report_.counters().data(), model.counters().data(),
                                         std::ssize(model.counters()), report_.skip()});
  // The report is queued first, so that the host can start the next step while the weights travel.
  report_.start_reading();
  transport_.gather_shards(model.sharding(), model.weights());
  if (!model.average().empty())
    device_.run(kernels::MovingAverage{
        model.weights().data(), model.average().data(), model.layout().size(),
        static_cast<float>(1 - config_.ema.value_or(0)), report_.skip()});
}

StepResult Stepper::train(const Observe& observe, bool follows_save) {
  const ScopedTimer timer(Activity::kExchange);
  Sampler& sampler = state_.train_sampler;
  RoundMessage message{{}, std::vector<bool>(state_.model.layout().segments().size())};
  report_.begin(sampler.active_lanes());
  const std::exception_ptr failure = run_lanes(message.used, follows_save);

  const Phase phase("exchanging gradients and weights");
  const std::span<float> gradient = lane_sum_.reduce_scatter();
  message.control = observe();
  merge_message(message, failure, /*validating=*/false);
  StepResult result{.control = message.control,
                    .lr = state_.schedule.rate(state_.progress.step, sampler.epoch()),
                    .loss_scale = state_.loss_scale.value()};
  update(gradient, result.lr, message.used);
  prefetch(train_loader_);

  record(report_.finish_reading(), message.used, result);
  return result;
}

void Stepper::record(const RoundReport::Findings& findings, const std::vector<bool>& used,
                     StepResult& result) {
  for (const kernels::Score& score : findings.scores) check_norms(score);
  findings.add_to([&](const Tally& tally) { result.tally += tally; });
  Progress& progress = state_.progress;
  const kernels::Mean& loss = result.tally.loss;
  const bool loss_is_finite = std::isfinite(loss.sum);
  result.finite = !findings.not_finite;
  // The loss itself is not scaled, so no scale can cure it.
  result.overflowed = !result.finite && loss_is_finite && state_.loss_scale.can_shrink();
  if (result.finite && loss.count > 0) {
    state_.optimizer.count_update(used);
    if (state_.optimizer.clips()) result.gradient_norm = findings.gradient_norm;
  }
  if (result.finite || result.overflowed) state_.train_meter.add(result.tally);
  state_.train_meter.add_seconds(result.control.seconds);
  if (is_upgraded_) note_upgrade(findings, result.tally);
  double per_sample = progress.count_per_sample.value_or(1);
  if (loss_is_finite && loss.count > 0) {
    state_.loss_scale.follow(result.finite);
    // It falls slowly, since a planned count that is too small makes fp16 overflow.
    const int64_t samples =
        hooks_ != nullptr ? state_.train_sampler.step_samples() : result.tally.samples;
    per_sample = std::max(loss.count / static_cast<double>(samples), 0.9 * per_sample);
  }
  progress.count_per_sample = per_sample;
  if (!result.finite || loss.count > 0)
    progress.bad_steps = result.finite || result.overflowed ? 0 : progress.bad_steps + 1;
  if (hooks_ != nullptr) progress.lr = result.lr;
  const bool is_counted = window_ == 0 && state_.model.backend().language().counts_tokens;
  result.tokens =
      is_counted && loss.count > 0 ? std::llround(loss.count) : result.tally.samples * window_;
  progress.tokens += result.tokens;
  phases().step = ++progress.step;
  state_.train_sampler.advance();
  audit_.see_loss(loss.value());
  if (hooks_ != nullptr) hooks_->end_round(/*training=*/true, result.finite || result.overflowed);
}

void Stepper::note_upgrade(const RoundReport::Findings& findings, const Tally& tally) {
  const auto is_uneven = [&](const kernels::Score& lane) {
    const double even =
        tally.loss.count * static_cast<double>(lane.samples) / static_cast<double>(tally.samples);
    return std::abs(lane.loss.count - even) > 1e-9 * even;
  };
  if ((tally.samples != state_.train_sampler.step_samples() ||
       std::ranges::any_of(findings.scores, is_uneven))) {
    log::info(
        "this run began under an earlier Stint. From here on, its loss is one mean over all "
        "targets that count, and not a mean of the lanes' means");
    is_upgraded_ = false;
  }
}

void Stepper::check_norms(const kernels::Score& score) const {
  // A larger lane may also lose a variance by overflow, which is no fault of the settings.
  if (score.lacked_variance == 0 || !std::isfinite(score.loss.sum) || config_.batch_size > 1 ||
      state_.progress.step != first_step_)
    return;
  throw AgreedError(
      "a batch norm has one value per channel, so nothing can be learnt through it: raise "
      "--batch-size, with --allow-change batch-size if the run has a checkpoint",
      ExitCode::kBadInput);
}

Control Stepper::validate(const Observe& observe) {
  const Phase phase("validating");
  const ScopedTimer timer(Activity::kExchange);
  Sampler& sampler = state_.val_sampler;
  report_.begin(sampler.active_lanes());
  if (hooks_ != nullptr && !val_loader_.started())
    hooks_->start_loading(/*training=*/false, sampler, lane_sum_.own_lanes(), state_.progress.step);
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

  report_.finish_reading().add_to([&](const Tally& tally) { state_.val_meter.add(tally); });
  state_.val_meter.add_seconds(message.control.seconds);
  sampler.advance();
  if (hooks_ != nullptr) hooks_->end_round(/*training=*/false, /*counts=*/true);
  return message.control;
}

void Stepper::reset_validation() {
  val_loader_.stop();
  state_.forget_validation();
  if (hooks_ != nullptr) hooks_->forget(Hooks::Pass::kValidation);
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
