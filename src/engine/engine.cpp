#include "stint/engine/engine.hpp"

#include <ATen/ATen.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "batch_tensors.hpp"
#include "gradient_writer.hpp"
#include "model_memory.hpp"
#include "outputs.hpp"
#include "scoring.hpp"
#include "stint/base/error.hpp"
#include "stint/base/log.hpp"
#include "stint/model/loss.hpp"
#include "stint/model/registered_models.hpp"
#include "stint/ops/precision.hpp"
#include "stint/ops/sync_batch_norm.hpp"
#include "torch_errors.hpp"
#include "torch_start.hpp"

namespace stint {
namespace {

/// A GPU's generator also goes back to the start of its sequence.
void seed_generator(at::Device device, uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  generator.set_current_seed(seed);
}

std::unique_ptr<Network> build_network(const EngineConfig& config, const SourceInfo& data,
                                       at::Device device) {
  seed_generator(at::kCPU, config.seed);
  return make_network({config.model, data, device, config.batch_size, config.loss.name == kOwnLoss,
                       config.validates, config.sync_bn});
}

at::ScalarType type_of(const std::string& precision) {
  if (precision == "fp32") return at::kFloat;
  return precision == "bf16" ? at::kBFloat16 : at::kHalf;
}

}  // namespace

class Engine::Impl {
 public:
  Impl(EngineConfig config, const SourceInfo& data, Device& device)
      : config_(std::move(config)),
        classes_(data.classes),
        device_(device),
        place_(open_torch_device(device)),
        network_(build_network(config_, data, place_)),
        memory_(network_->tensors(), device, config_.ranks, config_.bucket_bytes),
        batches_(device, data, network_->inputs(), config_.loss),
        gradients_(device, memory_),
        scorer_(device, config_.loss) {}

  void train(const DeviceBatch& batch, const LaneContext& lane, const LaneOutput& output) {
    std::optional<SyncedNorms> synced;
    if (lane.synced_norms != nullptr) synced.emplace(*lane.synced_norms, /*has_samples=*/true);
    const at::Tensor loss = loss_of(batch, lane.key, /*training=*/true, output.score);
    memory_.write_changes(lane.share, output.gradient, output.counters,
                          &output.score.score->lacked_variance);
    gradients_.backward(loss, lane.share * lane.loss_scale, &output);
    warn_of_full_gpu();
  }

  void stand_in(Transport& ranks) {
    const SyncedNorms synced(ranks, /*has_samples=*/false);
    const Outputs outputs = forward(batches_.blank_arguments(), /*training=*/true);
    gradients_.backward(has_own_loss() ? own_loss(outputs).loss : main_output(outputs).sum(), 0,
                        nullptr);
  }

  void rehearse(const DeviceBatch& batch) {
    const Buffer<passes::Score> score = device_.buffer<passes::Score>(1);
    const ScorePlace place{score.data(), &score.data()->lacked_variance};
    const at::Tensor loss = loss_of(batch, 0, /*training=*/true, place);
    if (!loss.requires_grad()) throw InputError("the loss depends on no parameter that trains");
    gradients_.backward(loss, 1, nullptr);
    const at::NoGradGuard no_grad;
    if (config_.validates) loss_of(batch, 0, /*training=*/false, place);
    device_.synchronise();
  }

  at::Tensor loss_of(const DeviceBatch& batch, uint64_t key, bool training, ScorePlace into) {
    const BatchTensors tensors = batches_.tensors_of(batch);
    seed(key);
    const Outputs outputs = forward(tensors.arguments, training);
    if (has_own_loss()) {
      const OwnLoss own = own_loss(outputs);
      note_metrics(own.metrics, training);
      scorer_.take(own, batch.host.samples, into);
      return own.loss;
    }
    const at::Tensor output = fitted_output(outputs, tensors.targets, classes_);
    at::Tensor loss = mean_loss(config_.loss, output, tensors.targets).to(at::kFloat);
    if (loss.dim() != 0) throw InputError("the loss must give one number, the mean over the batch");
    scorer_.score(loss, output, tensors.targets, into);
    return loss;
  }

 private:
  friend class Engine;

  void seed(uint64_t key) const {
    seed_generator(at::kCPU, key);
    if (!place_.is_cpu()) seed_generator(place_, key);
  }

  bool has_own_loss() const { return config_.loss.name == kOwnLoss; }

  Outputs forward(const std::vector<at::Tensor>& arguments, bool training) {
    memory_.reset_buffers();
    const Autocast autocast(type_of(config_.precision), place_.type());
    Outputs outputs = network_->run(arguments, training);
    memory_.check_unchanged();
    return outputs;
  }

  void note_metrics(const Outputs& metrics, bool training) {
    std::vector<std::string> names;
    for (const auto& [name, value] : metrics) names.push_back(name);
    std::optional<std::vector<std::string>>& known = metric_names_[training ? 1 : 0];
    if (known && known != names)
      throw InputError("the model gives other metrics than for its first batch");
    known = std::move(names);
  }

  /// A lane that ends well may still have been refused memory, and have done with less.
  void warn_of_full_gpu() {
    if (!place_.is_cuda() || warned_of_memory_ ||
        c10::getDeviceAllocator(place_.type())->getDeviceStats(place_.index()).num_ooms == 0) {
      return;
    }
    warned_of_memory_ = true;
    log::write(log::Level::kWarning,
               "the GPU's memory is so full that cuDNN may choose other algorithms than in another "
               "launch, which changes the bits. A smaller --batch-size avoids that");
  }

  EngineConfig config_;
  int64_t classes_;
  Device& device_;
  at::Device place_;
  std::unique_ptr<Network> network_;
  ModelMemory memory_;
  BatchReader batches_;
  GradientWriter gradients_;
  Scorer scorer_;
  /// In evaluation and in training.
  std::array<std::optional<std::vector<std::string>>, 2> metric_names_;
  bool warned_of_memory_ = false;
};

Engine::Engine(const EngineConfig& config, const SourceInfo& data, Device& device)
    : impl_(with_plain_errors([&] { return std::make_unique<Impl>(config, data, device); })) {}

Engine::~Engine() = default;

const FlatLayout& Engine::layout() const { return impl_->memory_.layout(); }

const Sharding& Engine::sharding() const { return impl_->memory_.sharding(); }

std::span<float> Engine::weights() const { return impl_->memory_.weights(); }

std::span<int64_t> Engine::counters() const { return impl_->memory_.counters(); }

const std::vector<TensorRef>& Engine::state_dict() const { return impl_->memory_.state_dict(); }

const std::vector<TensorRef>& Engine::unlisted_state() const {
  return impl_->memory_.unlisted_state();
}

std::string Engine::head() const {
  std::string last;
  for (const NetworkTensor& item : impl_->network_->tensors()) {
    if (item.role == NetworkTensor::Role::kParameter) last = item.name;
  }
  return last.substr(0, last.rfind('.'));
}

std::vector<std::string> Engine::own_metrics(bool training) const {
  return impl_->metric_names_[training ? 1 : 0].value_or(std::vector<std::string>());
}

bool Engine::needs_rehearsal() const {
  return !is_built_in(impl_->config_.model.name) || impl_->network_->inputs().size() > 1;
}

void Engine::rehearse(const DeviceBatch& batch) {
  with_plain_errors([&] { impl_->rehearse(batch); });
}

void Engine::check(const Batch& batch) const { impl_->batches_.check(batch); }

void Engine::train(const DeviceBatch& batch, const LaneContext& lane, const LaneOutput& output) {
  with_plain_errors([&] { impl_->train(batch, lane, output); });
}

void Engine::stand_in(Transport& synced_norms) {
  with_plain_errors([&] { impl_->stand_in(synced_norms); });
}

void Engine::evaluate(const DeviceBatch& batch, uint64_t key, ScorePlace into) {
  const at::NoGradGuard no_grad;
  with_plain_errors([&] { impl_->loss_of(batch, key, /*training=*/false, into); });
}

std::vector<Prediction> Engine::predict(const DeviceBatch& batch, uint64_t key) {
  const at::NoGradGuard no_grad;
  return with_plain_errors([&] {
    impl_->seed(key);
    return predictions_of(
        impl_->forward(impl_->batches_.tensors_of(batch).arguments, /*training=*/false),
        batch.host.samples);
  });
}

Tally Engine::tally_of(const passes::Score& score) const { return impl_->scorer_.tally_of(score); }

}  // namespace stint
