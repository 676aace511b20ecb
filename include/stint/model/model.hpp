#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>

#include "stint/model/model_config.hpp"
#include "stint/model/model_options.hpp"

namespace stint {

/// A network that Stint trains. It draws all its random numbers from libtorch's generator, which
/// is seeded anew for each lane, and keeps no state outside its parameters and buffers.
class Model : public torch::nn::Module {
 public:
  /// `inputs` has the samples on its first axis.
  virtual torch::Tensor forward(const torch::Tensor& inputs) = 0;

  /// If above 0, the inputs are tokens below this number, and come as int64.
  virtual int64_t token_count() const { return 0; }
};

/// What the data demands of a model, for one sample.
struct ModelShapes {
  Shape input;
  Shape output;

  /// Throws InputError with both shapes. `needs` is what the model takes and gives.
  [[noreturn]] void refuse(const std::string& model, const std::string& needs) const;
  /// Gives a batch of rows the shape of the outputs.
  torch::Tensor as_output(const torch::Tensor& rows) const;
};

/// Builds a model once the data is known.
using ModelBuilder = std::function<std::shared_ptr<Model>(const ModelShapes&)>;

std::shared_ptr<Model> make_model(const ModelConfig& config, const ModelShapes& shapes);

/// docs/models.md describes these.
ModelBuilder configure_mlp(ModelOptions& options);
ModelBuilder configure_resnet18(ModelOptions& options);
ModelBuilder configure_resnet50(ModelOptions& options);
ModelBuilder configure_board_convnet(ModelOptions& options);
ModelBuilder configure_board_transformer(ModelOptions& options);

}  // namespace stint
