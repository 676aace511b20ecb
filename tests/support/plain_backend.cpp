// Stint's core with a back end that has no libtorch: a linear regression on inputs that are dropped
// at random and centred by a running mean. Under --loss mse it has every command but `predict`.

#include "base/keyed_random.hpp"
#include "stint/cli/main.hpp"
#include "train/backend.hpp"

namespace stint {
namespace {

class LinearBackend final : public Backend {
 public:
  explicit LinearBackend(const BackendRequest& request)
      : device_(request.device),
        width_(element_count(request.schema.input().shape)),
        tensors_{{"weight", {DType::kFloat32, {width_}}},
                 {"mean", {DType::kFloat32, {width_}}, ModelTensor::Role::kBuffer}} {
    if (request.schema.input().dtype != DType::kFloat32 || request.config.loss.name != "mse" ||
        device_.is_gpu())
      throw InputError("this model takes floats and --loss mse, on a CPU");
  }

  const std::vector<ModelTensor>& tensors() const override { return tensors_; }

  /// Both start at zero, as the memory does.
  void bind(const std::vector<void*>& places, const FlatLayout& /*layout*/,
            std::span<float> /*weights*/) override {
    weight_ = static_cast<float*>(places[0]);
    mean_ = static_cast<float*>(places[1]);
  }

  void forward(const DeviceBatch& batch, const LaneContext& lane) override {
    const auto* inputs = reinterpret_cast<const float*>(batch.fields[0]);
    const auto* targets = reinterpret_cast<const float*>(batch.fields[1]);
    const int64_t samples = batch.host.samples;
    const float share = 1 / static_cast<float>(samples);
    gradient_.assign(width_, 0);
    float loss = 0;
    kernels::Counts errors{};
    std::vector<float> x(width_);
    for (int64_t row = 0; row < samples; ++row) {
      float error = -targets[row];
      for (int64_t i = 0, at = row * width_; i < width_; ++i, ++at) {
        x[i] = lane.training && random_at(lane.key, at) % 50 == 0 ? 0 : inputs[at] - mean_[i];
        error += weight_[i] * x[i];
      }
      for (int64_t i = 0; i < width_; ++i) gradient_[i] += 2 * share * error * x[i];
      loss += share * error * error;
      errors.add({1, 1, 0, 0, std::abs(error), error * error});
    }
    for (int64_t at = 0; at < samples * width_ && lane.training; ++at)
      mean_[at % width_] += 0.01F * (inputs[at] - mean_[at % width_]);
    device_.run(
        kernels::FoldScore{&errors, 1, samples, 1, lane.score.score, lane.score.not_finite, &loss});
  }

  void backward(double factor, const GradientOutput* output) override {
    if (output == nullptr) return;
    for (int64_t i = 0; i < width_; ++i)
      output->gradient[i] = static_cast<float>(factor) * gradient_[i];
    output->used[0] = true;
  }

 private:
  Device& device_;
  int64_t width_;
  std::vector<ModelTensor> tensors_;
  float* weight_ = nullptr;
  float* mean_ = nullptr;
  std::vector<float> gradient_;
};

}  // namespace
}  // namespace stint

int main(int argc, char** argv) {
  stint::registered_backend() = {"plain loops",
                                 [](const stint::BackendRequest& request) {
                                   return std::make_unique<stint::LinearBackend>(request);
                                 },
                                 [] { return std::vector<std::string>{"linear"}; }};
  return stint::main(argc, argv);
}
