#include "stint/engine/engine.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/version.h>

#include <algorithm>

#include "batch_tensors.hpp"
#include "freezing.hpp"
#include "model_memory.hpp"
#include "scoring.hpp"
#include "stint/base/error.hpp"
#include "stint/device/cpu.hpp"
#include "stint/model/gradient_slots.hpp"
#include "stint/model/loss.hpp"
#include "stint/model/precision.hpp"
#include "stint/model/sync_batch_norm.hpp"
#include "tensor_allocator.hpp"

namespace stint {
namespace {

void seed_generator(uint64_t seed) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(seed);
}

std::shared_ptr<Model> build_model(const EngineConfig& config, const SourceInfo& data) {
  Shape output = data.target.shape;
  if (data.classes > 0) output.insert(output.begin(), data.classes);
  seed_generator(config.seed);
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
  } catch (const c10::Error& error) {
    throw Error(error.what_without_backtrace());
  }
}

}  // namespace

void configure_compute(int threads) {
  flush_denormals();
  at::set_num_threads(threads);
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  install_tensor_allocator();
}

std::string libtorch_version() { return TORCH_VERSION; }

class Engine::Impl {
 public:
  Impl(EngineConfig config, SourceInfo data, int ranks)
      : config_(std::move(config)),
        data_(std::move(data)),
        model_(build_model(config_, data_)),
        memory_(*model_, ranks) {}

  Tally train(const Batch& batch, const LaneContext& lane, std::span<float> gradient,
              std::vector<bool>& used, std::span<int64_t> counters) {
    const BatchTensors tensors = tensors_of(batch, data_, model_->token_count(), config_.loss);
    std::optional<SyncedNorms> synced;
    if (lane.synced_norms != nullptr) synced.emplace(*lane.synced_norms, /*has_samples=*/true);
    seed_generator(lane.key);
    memory_.keep_buffers();
    const auto [loss, tally] = loss_of(tensors, /*training=*/true);
    const GradientSlots slots(memory_.weights(), gradient);
    const std::vector<at::Tensor> gradients = backward(loss, lane.share * lane.loss_scale);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Segment& segment = memory_.layout().segments()[i];
      float* slot = gradient.data() + segment.elements.begin;
      if (!gradients[i].defined()) {
        std::fill_n(slot, segment.elements.size(), 0.0F);
        continue;
      }
      used[i] = true;
      if (gradients[i].const_data_ptr() != slot)
        at::from_blob(slot, segment.shape).copy_(gradients[i]);
    }
    lacked_variance_ = !memory_.write_changes(lane.share, gradient) && std::isfinite(tally.loss);
    if (!counters.empty()) std::ranges::copy(memory_.counters(), counters.begin());
    memory_.restore_buffers();
    return tally;
  }

  void stand_in(Transport& ranks) {
    const SyncedNorms synced(ranks, /*has_samples=*/false);
    const at::Tensor inputs =
        at::zeros(data_.input.shape, model_->token_count() > 0 ? at::kLong : at::kFloat);
    memory_.keep_buffers();
    backward(forward(inputs.unsqueeze(0), /*training=*/true).sum(), 0);
    memory_.restore_buffers();
  }

  Tally evaluate(const Batch& batch) {
    const at::NoGradGuard no_grad;
    return loss_of(tensors_of(batch, data_, model_->token_count(), config_.loss),
                   /*training=*/false)
        .second;
  }

 private:
  friend class Engine;

  at::Tensor forward(const at::Tensor& inputs, bool training) {
    if (model_->is_training() != training) set_training(*model_, training);
    const Autocast autocast(config_.precision);
    return model_->forward(inputs).to(at::kFloat);
  }

  std::pair<at::Tensor, Tally> loss_of(const BatchTensors& batch, bool training) {
    const at::Tensor outputs = forward(batch.inputs, training);
    const at::Tensor loss = mean_loss(config_.loss, outputs, batch.targets);
    return {loss, score_batch(config_.loss, loss.item<double>(), outputs, batch.targets)};
  }

  std::vector<at::Tensor> backward(const at::Tensor& loss, double factor) const {
    return torch::autograd::grad({loss}, memory_.trained(),
                                 {at::scalar_tensor(factor, loss.options())},
                                 /*retain_graph=*/false, /*create_graph=*/false,
                                 /*allow_unused=*/true);
  }

  EngineConfig config_;
  SourceInfo data_;
  std::shared_ptr<Model> model_;
  ModelMemory memory_;
  bool lacked_variance_ = false;
};

Engine::Engine(const EngineConfig& config, const SourceInfo& data, int ranks)
    : impl_(with_plain_errors([&] { return std::make_unique<Impl>(config, data, ranks); })) {}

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

Tally Engine::train(const Batch& batch, const LaneContext& lane, std::span<float> gradient,
                    std::vector<bool>& used, std::span<int64_t> counters) {
  return with_plain_errors([&] { return impl_->train(batch, lane, gradient, used, counters); });
}

bool Engine::lacked_variance() const { return impl_->lacked_variance_; }

void Engine::stand_in(Transport& synced_norms) {
  with_plain_errors([&] { impl_->stand_in(synced_norms); });
}

Tally Engine::evaluate(const Batch& batch) {
  return with_plain_errors([&] { return impl_->evaluate(batch); });
}

}  // namespace stint
