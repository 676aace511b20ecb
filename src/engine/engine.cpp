#include "stint/engine/engine.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/version.h>

#include <algorithm>

#include "stint/base/error.hpp"
#include "stint/device/cpu.hpp"
#include "stint/device/kernels.hpp"
#include "stint/model/gradient_slots.hpp"
#include "stint/model/loss.hpp"
#include "stint/model/model.hpp"
#include "tensor_allocator.hpp"

namespace stint {
namespace {

void seed_generator(uint64_t seed) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  generator.set_current_seed(seed);
}

std::shared_ptr<Model> seeded_model(const ModelConfig& config, const SourceInfo& data,
                                    int64_t seed) {
  seed_generator(seed);
  return make_model(config,
                    {data.input.shape, data.classes > 0 ? Shape{data.classes} : data.target.shape});
}

FlatLayout layout_of(const Model& model) {
  FlatLayout layout;
  for (const auto& item : model.named_parameters()) layout.append(item.key(), item->sizes().vec());
  return layout;
}

at::Tensor batch_view(std::byte* data, int64_t samples, const TensorSpec& row) {
  Shape shape = row.shape;
  shape.insert(shape.begin(), samples);
  const at::ScalarType wide = row.dtype == DType::kInt64 ? at::kLong : at::kFloat;
  return at::from_blob(data, shape, row.dtype == DType::kUInt8 ? at::kByte : wide);
}

int64_t count_correct(const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor scores = logits.detach().contiguous();
  const std::span<const float> all(scores.const_data_ptr<float>(), scores.numel());
  const int64_t classes = scores.size(1);
  int64_t correct = 0;
  for (int64_t i = 0; i < scores.size(0); ++i) {
    const auto row = all.subspan(i * classes, classes);
    if (std::ranges::max_element(row) - row.begin() == labels.const_data_ptr<int64_t>()[i])
      ++correct;
  }
  return correct;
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
  Impl(const ModelConfig& config, const std::string& loss, SourceInfo data, int64_t seed, int ranks)
      : data_(std::move(data)),
        loss_(make_loss(loss)),
        model_(seeded_model(config, data_, seed)),
        parameters_(model_->parameters()),
        layout_(layout_of(*model_)),
        sharding_(layout_.size(), ranks),
        weights_(sharding_.padded_size()) {
    const at::NoGradGuard no_grad;
    for (size_t i = 0; i < parameters_.size(); ++i) {
      parameters_[i].set_data(view(weights_.span(), i).copy_(parameters_[i]));
    }
  }

  Tally train(const Batch& batch, const LaneContext& lane, std::span<float> gradient,
              std::vector<bool>& used) {
    if (!model_->is_training()) model_->train();
    seed_generator(lane.key);
    const auto [loss, tally] = forward(batch);
    const GradientSlots slots(weights_.span(), gradient);
    const auto gradients = torch::autograd::grad(
        {loss}, parameters_, {at::scalar_tensor(lane.share, loss.options())},
        /*retain_graph=*/false, /*create_graph=*/false, /*allow_unused=*/true);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) {
        view(gradient, i).zero_();
        continue;
      }
      used[i] = true;
      const float* slot = gradient.data() + layout_.segments()[i].elements.begin;
      if (gradients[i].const_data_ptr() != slot) view(gradient, i).copy_(gradients[i]);
    }
    return tally;
  }

  Tally evaluate(const Batch& batch) {
    if (model_->is_training()) model_->eval();
    const at::NoGradGuard no_grad;
    return forward(batch).second;
  }

 private:
  friend class Engine;

  at::Tensor view(std::span<float> flat, size_t parameter) const {
    const Segment& segment = layout_.segments()[parameter];
    return at::from_blob(flat.data() + segment.elements.begin, segment.shape);
  }

  at::Tensor inputs_of(const Batch& batch) const {
    at::Tensor stored = batch_view(batch.inputs.data(), batch.samples, data_.input);
    if (data_.input.dtype != DType::kUInt8) return stored;
    at::Tensor scaled = at::empty(stored.sizes(), at::kFloat);
    const auto count = static_cast<size_t>(stored.numel());
    kernels::bytes_to_unit_floats({stored.const_data_ptr<uint8_t>(), count},
                                  {scaled.data_ptr<float>(), count});
    return scaled;
  }

  std::pair<at::Tensor, Tally> forward(const Batch& batch) {
    const at::Tensor targets = batch_view(batch.targets.data(), batch.samples, data_.target);
    const at::Tensor outputs = model_->forward(inputs_of(batch));
    const at::Tensor loss = loss_(outputs, targets);
    return {loss, Tally{.samples = batch.samples,
                        .loss = loss.item<double>() * static_cast<double>(batch.samples),
                        .correct = data_.classes > 0 ? count_correct(outputs, targets) : 0}};
  }

  SourceInfo data_;
  Loss loss_;
  std::shared_ptr<Model> model_;
  std::vector<at::Tensor> parameters_;
  FlatLayout layout_;
  Sharding sharding_;
  Buffer<float> weights_;
};

Engine::Engine(const ModelConfig& model, const std::string& loss, const SourceInfo& data,
               int64_t seed, int ranks)
    : impl_(with_plain_errors(
          [&] { return std::make_unique<Impl>(model, loss, data, seed, ranks); })) {}

Engine::~Engine() = default;

const FlatLayout& Engine::layout() const { return impl_->layout_; }

const Sharding& Engine::sharding() const { return impl_->sharding_; }

std::span<float> Engine::weights() const { return impl_->weights_.span(); }

std::vector<TensorRef> Engine::state_dict() const {
  std::vector<TensorRef> tensors;
  for (const Segment& segment : layout().segments()) {
    tensors.push_back(
        TensorRef::of_floats(segment.name, segment.shape,
                             weights().subspan(segment.elements.begin, segment.elements.size())));
  }
  return tensors;
}

Tally Engine::train(const Batch& batch, const LaneContext& lane, std::span<float> gradient,
                    std::vector<bool>& used) {
  return with_plain_errors([&] { return impl_->train(batch, lane, gradient, used); });
}

Tally Engine::evaluate(const Batch& batch) {
  return with_plain_errors([&] { return impl_->evaluate(batch); });
}

}  // namespace stint
