#include "backends/libtorch/engine/libtorch_backend.hpp"

#include <ATen/ATen.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <utility>

#include "backends/libtorch/engine/batch_tensors.hpp"
#include "backends/libtorch/engine/gradient_writer.hpp"
#include "backends/libtorch/engine/loss_stage.hpp"
#include "backends/libtorch/engine/model_tensors.hpp"
#include "backends/libtorch/engine/torch_errors.hpp"
#include "backends/libtorch/engine/torch_start.hpp"
#include "backends/libtorch/model/loss.hpp"
#include "backends/libtorch/model/registered_models.hpp"
#include "backends/libtorch/ops/precision.hpp"
#include "backends/libtorch/ops/sync_batch_norm.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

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
  return make_network(
      {config.model, request.schema, device, config.batch_size,
       objective_of(config.loss).is_models_own(), request.validates, config.sync_bn,
       request.use == Use::kTrain,
       config.reports(Metric::Needs::kOutputs) || config.reports(Metric::Needs::kClassCounts)});
}

at::ScalarType type_of(const std::string& precision) {
  if (precision == "fp32") return at::kFloat;
  return precision == "bf16" ? at::kBFloat16 : at::kHalf;
}

class LibtorchBackend final : public Backend {
 public:
  explicit LibtorchBackend(const BackendRequest& request)
      : config_(request.config),
        use_(request.use),
        validates_(request.validates),
        device_(request.device),
        place_(open_torch_device(device_)),
        network_(build_network(request, place_)),
        tensors_(network_->tensors(), place_),
        batches_(device_, request.schema, network_->inputs(), config_.loss),
        stage_(config_, request, place_) {}

  const std::vector<ModelTensor>& tensors() const override { return tensors_.described(); }

  void bind(const std::vector<void*>& places, const FlatLayout& layout,
            std::span<float> weights) override {
    with_plain_errors([&] {
      gradients_ =
          std::make_unique<GradientWriter>(device_, tensors_.bind(places), layout, weights);
    });
  }

  void take_loaded_tensors() override {
    with_plain_errors([&] { tensors_.take_loaded(); });
  }

  Trial examine(const DeviceBatch& batch) override {
    const at::NoGradGuard no_grad;
    return with_plain_errors([&] {
      const BatchTensors tensors = batches_.tensors_of(batch);
      Trial trial = network_->findings();
      if (config_.dry_run)
        trial.notes.push_back("the first sample, as the model gets it: " +
                              batches_.first_sample_text(tensors));
      const auto state = hidden_state();
      if (use_ == Use::kTrain || use_ == Use::kEvaluate) {
        stage_.examine(runner(!validates_), tensors, *network_, trial);
        if (stage_.own() == nullptr) scored_tokens_ = stage_.counted_classes();
      } else if (stage_.own() != nullptr) {
        choose_predictions(tensors, trial);
      }
      if (use_ == Use::kTrain) examine_training(tensors, trial);
      for (const auto& [name, digest] : hidden_state()) {
        if (state.at(name) != digest) refuse_hidden_state(name);
      }
      return trial;
    });
  }

  void forward(const DeviceBatch& batch, const LaneContext& lane) override {
    synced_.reset();
    if (lane.synced_norms != nullptr) synced_.emplace(*lane.synced_norms, /*has_samples=*/true);
    const at::AutoGradMode grad_mode(lane.training);
    loss_ = with_plain_errors([&] {
      const BatchTensors tensors = batches_.tensors_of(batch);
      seed(lane.key);
      return stage_.loss_of(run(tensors.arguments, lane.training), tensors.targets, lane);
    });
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
      return stage_.own() != nullptr ? OwnLoss::loss_in(outputs) : main_output(outputs).sum();
    });
    backward(0, nullptr);
  }

  std::vector<Prediction> predict(const DeviceBatch& batch, uint64_t key) override {
    const at::NoGradGuard no_grad;
    return with_plain_errors([&] {
      const std::vector<at::Tensor> arguments = batches_.tensors_of(batch).arguments;
      // Code that squeezes would lose the axis of a batch of one. An exported graph does not.
      const bool is_doubled = batch.host.samples == 1 && !is_built_in(config_.model.name) &&
                              !config_.model.name.ends_with(".pt2");
      seed(key);
      Outputs outputs =
          run(is_doubled ? with_one_more_sample(arguments) : arguments, /*training=*/false);
      if (config_.loss.target_transform != "none")
        outputs.emplace_back(
            "untransformed",
            untransform_targets(config_.loss, main_output(outputs).to(at::kFloat)));
      std::vector<Prediction> predictions =
          predictions_of(outputs, is_doubled ? 2 : batch.host.samples, left_out_);
      for (Prediction& item : predictions)
        item.values.resize(batch.host.samples * item.row.bytes());
      return predictions;
    });
  }

  void check(const Batch& batch) const override {
    batches_.check(batch);
    if (const OwnLoss* own = stage_.own()) own->check(batch, network_->uneven_means());
  }

  bool needs_dry_run() const override {
    return !is_built_in(config_.model.name) || network_->inputs().size() > 1 || config_.dry_run ||
           config_.new_head || !config_.loss.class_weights.empty();
  }

  int64_t counted_classes() const override { return stage_.counted_classes(); }

  Language language() const override {
    const int64_t embedded = network_->inputs().front().token_count;
    const bool is_plain = config_.data.window && network_->uneven_means().is_log_loss;
    return {std::min(embedded, scored_tokens_) > 0 ? std::min(embedded, scored_tokens_)
                                                   : std::max(embedded, scored_tokens_),
            false, is_plain, is_plain};
  }

  std::vector<std::string> own_metrics(bool training) const override {
    return stage_.own() != nullptr ? stage_.own()->metric_names(training)
                                   : std::vector<std::string>();
  }

 private:
  /// Each of its calls draws the same random numbers.
  RunModel runner(bool training) {
    return [this, training](const std::vector<at::Tensor>& arguments) {
      seed(0);
      return run(arguments, training);
    };
  }

  /// A checksum of all that must not change. The operators of a graph show their writes anyway.
  std::map<std::string, std::string> hidden_state() const {
    if (config_.model.name.ends_with(".pt2") || is_built_in(config_.model.name)) return {};
    std::map<std::string, std::string> digests = tensors_.digests();
    digests.merge(network_->attribute_digests());
    return digests;
  }

  void examine_training(const BatchTensors& batch, Trial& trial) {
    const at::AutoGradMode with_gradients(true);
    const RunModel train = runner(/*training=*/true);
    const Outputs outputs = train(batch.arguments);
    const at::Tensor end =
        stage_.own() != nullptr ? OwnLoss::loss_in(outputs) : main_output(outputs);
    if (const auto names = unread_parameters(end, network_->tensors()); !names.empty())
      trial.notes.push_back("the first samples' loss does not depend on " + short_list(names) +
                            ". Parameters that a step does not use stay as they are");
    if (!config_.new_head) return;
    const auto compute = [&] { return stage_.scored_output(train(batch.arguments)); };
    for (const NetworkTensor* head : find_heads(compute, network_->tensors()))
      trial.heads.push_back(head->name);
  }

  /// Leaves out the model's vectors of metrics, and what would be computed from blank targets.
  void choose_predictions(const BatchTensors& batch, Trial& trial) {
    const RunModel evaluate = runner(/*training=*/false);
    const Outputs outputs = evaluate(batch.arguments);
    const std::set<std::string> vectors = find_vectors(evaluate, batch.arguments);
    if (use_ == Use::kPredictWithoutTargets && batch.arguments.size() == batches_.fields())
      left_out_ = outputs_that_use_targets(evaluate, batch.arguments);
    std::vector<std::string> names;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, value] = outputs[i];
      if (vectors.contains(name)) {
        left_out_.insert(i);
      } else if (left_out_.contains(i) && value.dim() > 0) {
        names.push_back(name.empty() ? fmt::format("output {}", i) : name);
      }
    }
    if (names.empty()) return;
    const Outputs others = OwnLoss::others_in(outputs);
    const at::Tensor main = main_output(others);
    const std::string problem =
        "the data has no targets, and the model computes " + short_list(names) + " from them";
    for (const size_t place : left_out_) {
      if (outputs[place].second.is_same(main) &&
          (outputs[place].first == "logits" || names.size() == others.size()))
        throw InputError(problem + ". Give data that has targets");
    }
    trial.notes.push_back(problem + ", which is left out");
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
  Use use_;
  bool validates_;
  Device& device_;
  at::Device place_;
  std::unique_ptr<Network> network_;
  ModelTensors tensors_;
  BatchReader batches_;
  LossStage stage_;
  /// The width of the outputs, once they are examined.
  int64_t scored_tokens_ = 0;
  std::unique_ptr<GradientWriter> gradients_;
  /// These two last from a training lane's forward pass to its backward pass.
  std::optional<SyncedNorms> synced_;
  at::Tensor loss_;
  /// The places of the outputs that are no predictions.
  std::set<size_t> left_out_;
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
