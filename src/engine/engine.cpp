#include "stint/engine/engine.hpp"

#include <ATen/ATen.h>

#include "batch_tensors.hpp"
#include "freezing.hpp"
#include "gradient_writer.hpp"
#include "model_memory.hpp"
#include "scoring.hpp"
#include "stint/base/error.hpp"
#include "stint/model/loss.hpp"
#include "stint/model/precision.hpp"
#include "stint/model/sync_batch_norm.hpp"
#include "torch_device.hpp"

namespace stint {
namespace {

/// A GPU's generator also goes back to the start of its sequence.
void seed_generator(at::Device device, uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  generator.set_current_seed(seed);
}

std::shared_ptr<Model> build_model(const EngineConfig& config, const SourceInfo& data) {
  Shape output = data.target.shape;
  if (data.classes > 0) output.insert(output.begin(), data.classes);
  seed_generator(at::kCPU, config.seed);
  std::shared_ptr<Model> model = make_model(config.model, {data.input.shape, output});
  freeze_parameters(*model, config.model);
  set_training(*model, true);
  return model;
}

/// libtorch's `what` holds a stack trace, which is no use to someone who trains a model.
template <typename Work>
auto with_plain_errors(Work work) {
  try {
    return work();
  } catch (const c10::OutOfMemoryError& error) {
    // After its figures comes advice for Python programs.
    const std::string text = error.what_without_backtrace();
    throw OutOfMemory(text.substr(0, text.find(". If reserved but")));
  } catch (const c10::Error& error) {
    throw Error(error.what_without_backtrace());
  }
}

}  // namespace

class Engine::Impl {
 public:
  Impl(EngineConfig config, SourceInfo data, Device& device)
      : config_(std::move(config)),
        data_(std::move(data)),
        device_(device),
        model_(build_model(config_, data_)),
        memory_(*model_, device, config_.ranks, config_.bucket_bytes),
        gradients_(device, memory_),
        scorer_(device, config_.loss) {}

  void train(const DeviceBatch& batch, const LaneContext& lane, const LaneOutput& output) {
    const BatchTensors tensors = tensors_for(batch);
    std::optional<SyncedNorms> synced;
    if (lane.synced_norms != nullptr) synced.emplace(*lane.synced_norms, /*has_samples=*/true);
    seed_generator(at::kCPU, lane.key);
    if (device_.is_gpu()) seed_generator(torch_device(device_), lane.key);
    const at::Tensor loss = loss_of(tensors, /*training=*/true, output.score);
    memory_.write_changes(lane.share, output.gradient, output.counters,
                          &output.score.score->lacked_variance);
    gradients_.backward(loss, lane.share * lane.loss_scale, &output);
  }

  void stand_in(Transport& ranks) {
    const SyncedNorms synced(ranks, /*has_samples=*/false);
    const at::Tensor inputs = at::zeros(
        data_.input.shape, at::device(torch_device(device_))
                               .dtype(model_->token_count() > 0 ? at::kLong : at::kFloat));
    gradients_.backward(forward(inputs.unsqueeze(0), /*training=*/true).sum(), 0, nullptr);
  }

  void evaluate(const DeviceBatch& batch, ScorePlace into) {
    const at::NoGradGuard no_grad;
    loss_of(tensors_for(batch), /*training=*/false, into);
  }

 private:
  friend class Engine;

  BatchTensors tensors_for(const DeviceBatch& batch) const {
    return tensors_of(device_, batch, data_, model_->token_count(), config_.loss);
  }

  at::Tensor forward(const at::Tensor& inputs, bool training) {
    if (model_->is_training() != training) set_training(*model_, training);
    memory_.reset_buffers();
    const Autocast autocast(config_.precision, inputs.device().type());
    return model_->forward(inputs).to(at::kFloat);
  }

  at::Tensor loss_of(const BatchTensors& batch, bool training, ScorePlace into) {
    const at::Tensor outputs = forward(batch.inputs, training);
    at::Tensor loss = mean_loss(config_.loss, outputs, batch.targets);
    scorer_.score(loss, outputs, batch.targets, into);
    return loss;
  }

  EngineConfig config_;
  SourceInfo data_;
  Device& device_;
  std::shared_ptr<Model> model_;
  ModelMemory memory_;
  GradientWriter gradients_;
  Scorer scorer_;
};

Engine::Engine(const EngineConfig& config, const SourceInfo& data, Device& device)
    : impl_(with_plain_errors([&] {
        // Tensors that wrap the device's memory would not start libtorch's side of it.
        at::globalContext().lazyInitDevice(torch_device(device).type());
        return std::make_unique<Impl>(config, data, device);
      })) {}

Engine::~Engine() = default;

const FlatLayout& Engine::layout() const { return impl_->memory_.layout(); }

const Sharding& Engine::sharding() const { return impl_->memory_.sharding(); }

std::span<float> Engine::weights() const { return impl_->memory_.weights(); }

std::span<int64_t> Engine::counters() const { return impl_->memory_.counters(); }

const std::vector<TensorRef>& Engine::state_dict() const { return impl_->memory_.state_dict(); }

std::string Engine::head() const {
  const std::string last = impl_->model_->named_parameters().back().key();
  return last.substr(0, last.rfind('.'));
}

void Engine::check(const Batch& batch) const {
  check_batch(batch, impl_->data_, impl_->model_->token_count(), impl_->config_.loss);
}

void Engine::train(const DeviceBatch& batch, const LaneContext& lane, const LaneOutput& output) {
  with_plain_errors([&] { impl_->train(batch, lane, output); });
}

void Engine::stand_in(Transport& synced_norms) {
  with_plain_errors([&] { impl_->stand_in(synced_norms); });
}

void Engine::evaluate(const DeviceBatch& batch, ScorePlace into) {
  with_plain_errors([&] { impl_->evaluate(batch, into); });
}

Tally Engine::tally_of(const passes::Score& score) const { return impl_->scorer_.tally_of(score); }

}  // namespace stint
