#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stint/base/tensor_spec.hpp"

namespace stint {

/// Tensors by name, in order.
using Outputs = std::vector<std::pair<std::string, torch::Tensor>>;

/// A network that Stint trains. It draws all its random numbers from libtorch's generator, which is
/// seeded anew for each lane. It keeps no state outside its parameters and buffers, and changes
/// buffers only in place. Override `forward` or `run`.
class Model : public torch::nn::Module {
 public:
  /// `inputs` is float32, with the samples on its first axis.
  virtual torch::Tensor forward(const torch::Tensor& inputs);

  /// For several inputs, or for `--loss model`. With that the targets come last, and the outputs
  /// are "loss" and any other metrics, each as its mean over the batch.
  virtual Outputs run(const std::vector<torch::Tensor>& inputs);

  /// If above 0, the first inputs are tokens below this number, and come as int64.
  virtual int64_t token_count() const { return 0; }
};

/// Makes a Model of any module whose `forward` takes and gives one tensor. Names stay as they are.
template <typename Wrapped>
std::shared_ptr<Model> as_model(std::shared_ptr<Wrapped> wrapped) {
  struct Wrapper final : Model {
    explicit Wrapper(std::shared_ptr<Wrapped> module) : inner(std::move(module)) {
      for (const auto& item : inner->named_parameters(false))
        register_parameter(item.key(), *item, item->requires_grad());
      for (const auto& item : inner->named_buffers(false)) register_buffer(item.key(), *item);
      for (const auto& item : inner->named_children()) register_module(item.key(), *item);
    }
    torch::Tensor forward(const torch::Tensor& inputs) override { return inner->forward(inputs); }
    void train(bool on) override {
      inner->train(on);
      Model::train(on);
    }

    std::shared_ptr<Wrapped> inner;
  };
  return std::make_shared<Wrapper>(std::move(wrapped));
}

/// What the data demands of a model, for one sample.
struct ModelShapes {
  Shape input;
  /// With classes, their number comes first.
  Shape output;
  std::vector<Shape> more_inputs = {};

  /// Throws InputError with both shapes. `needs` is what the model takes and gives.
  [[noreturn]] void refuse(const std::string& model, const std::string& needs) const;
  /// Gives a batch of rows the shape of the outputs.
  torch::Tensor as_output(const torch::Tensor& rows) const;
};

}  // namespace stint
