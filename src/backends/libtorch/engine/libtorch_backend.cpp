#include <ATen/ATen.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <utility>

#include "backends/libtorch/engine/batch_tensors.hpp"
#include "backends/libtorch/engine/gradient_writer.hpp"
#include "backends/libtorch/engine/libtorch_backend.hpp"
#include "backends/libtorch/engine/model_tensors.hpp"
#include "backends/libtorch/engine/outputs.hpp"
#include "backends/libtorch/engine/scoring.hpp"
#include "backends/libtorch/engine/torch_errors.hpp"
#include "backends/libtorch/engine/torch_start.hpp"
#include "backends/libtorch/model/loss.hpp"
#include "backends/libtorch/model/registered_models.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "backends/libtorch/ops/sync_batch_norm.hpp"
#include "base/log.hpp"

namespace stint {
namespace {

/// A GPU's generator also goes back to the start of its sequence.
void seed_generator(at::Device device, uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  generator.set_current_seed(seed);
}

std::unique_ptr<Network> build_network(const BackendRequest& request, at::Device device) {
  const TrainConfig& config = request.config;
  seed_generator(at::kCPU, config.seed);
  return make_network({config.model, request.schema, device, config.batch_size,
                       objective_of(config.loss).is_models_own(), request.validates,
                       config.sync_bn});
}

at::ScalarType type_of(const std::string& precision) {
  if (precision == "fp32") return at::kFloat;
  return precision == "bf16" ? at::kBFloat16 : at::kHalf;
}

class LibtorchBackend final : public Backend {
 public:
  explicit LibtorchBackend(const BackendRequest& request)
      : config_(request.config),
        objective_(objective_of(config_.loss)),
        classes_(request.schema.classes),
        device_(request.device),
        place_(open_torch_device(device_)),
        network_(build_network(request, place_)),
        tensors_(network_->tensors(), place_),
        batches_(device_, request.schema, network_->inputs(), config_.loss),
        scorer_(device_, objective_.counts) {}

  const std::vector<ModelTensor>& tensors() const override { return tensors_.described(); }

  void bind(const std::vector<void*>& places, const FlatLayout& layout,
            std::span<float> weights) override {
    with_plain_errors([&] {
      gradients_ =
          std::make_unique<GradientWriter>(device_, tensors_.bind(places), layout, weights);
    });
  }

  void forward(const DeviceBatch& batch, const LaneContext& lane) override {
    synced_.reset();
    if (lane.synced_norms != nullptr) synced_.emplace(*lane.synced_norms, /*has_samples=*/true);
    const at::AutoGradMode grad_mode(lane.training);
    loss_ = with_plain_errors([&] { return loss_of(batch, lane); });
  }

  void backward(double factor, const GradientOutput* output) override {
    if (!loss_.requires_grad()) throw InputError("the loss depends on no parameter that trains");
    with_plain_errors([&] { gradients_->backward(std::exchange(loss_, {}), factor, output); });
    synced_.reset();
    warn_of_full_gpu();
  }

  void join_collectives(Transport& ranks) override {
    synced_.emplace(ranks, /*has_samples=*/false);
    loss_ = with_plain_errors([&] {
      const Outputs outputs = run(batches_.blank_arguments(), /*training=*/true);
      return objective_.is_models_own() ? own_loss(outputs).loss : main_output(outputs).sum();
    });
    backward(0, nullptr);
  }

  std::vector<Prediction> predict(const DeviceBatch& batch, uint64_t key) override {
    const at::NoGradGuard no_grad;
    return with_plain_errors([&] {
      seed(key);
      return predictions_of(run(batches_.tensors_of(batch).arguments, /*training=*/false),
                            batch.host.samples);
    });
  }

  void check(const Batch& batch) const override { batches_.check(batch); }
  bool needs_dry_run() const override {
    return !is_built_in(config_.model.name) || network_->inputs().size() > 1;
  }
  std::vector<std::string> own_metrics(bool training) const override {
    return metric_names_[training ? 1 : 0].value_or(std::vector<std::string>());
  }

 private:
  at::Tensor loss_of(const DeviceBatch& batch, const LaneContext& lane) {
    const BatchTensors tensors = batches_.tensors_of(batch);
    seed(lane.key);
    const Outputs outputs = run(tensors.arguments, lane.training);
    if (objective_.is_models_own()) {
      const OwnLoss own = own_loss(outputs);
      note_metrics(own.metrics, lane.training);
      scorer_.take(own, batch.host.samples, lane.score);
      return own.loss;
    }
    const at::Tensor output = fitted_output(outputs, tensors.targets, classes_);
    at::Tensor loss = mean_loss(config_.loss, output, tensors.targets).to(at::kFloat);
    if (loss.dim() != 0) throw InputError("the loss must give one number, the mean over the batch");
    scorer_.score(loss, output, tensors.targets, lane.score);
    return loss;
  }

  void seed(uint64_t key) const {
    seed_generator(at::kCPU, key);
    if (!place_.is_cpu()) seed_generator(place_, key);
  }

  Outputs run(const std::vector<at::Tensor>& arguments, bool training) {
    const Autocast autocast(type_of(config_.precision), place_.type());
    Outputs outputs = network_->run(arguments, training);
    tensors_.check_unchanged();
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

  /// An allocation may fail without an error, because cuDNN then uses a smaller workspace.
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

  TrainConfig config_;
  const Objective& objective_;
  int64_t classes_;
  Device& device_;
  at::Device place_;
  std::unique_ptr<Network> network_;
  ModelTensors tensors_;
  BatchReader batches_;
  Scorer scorer_;
  std::unique_ptr<GradientWriter> gradients_;
  /// These two last from a training lane's forward pass to its backward pass.
  std::optional<SyncedNorms> synced_;
  at::Tensor loss_;
  /// In evaluation and in training.
  std::array<std::optional<std::vector<std::string>>, 2> metric_names_;
  bool warned_of_memory_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_libtorch_backend(const BackendRequest& request) {
  const TrainConfig& config = request.config;
  configure_compute({static_cast<int>(config.threads.value_or(1)), config.tf32,
                     !(request.device.is_gpu() && config.allow_nondeterministic)});
  return with_plain_errors([&] { return std::make_unique<LibtorchBackend>(request); });
}

}  // namespace stint
