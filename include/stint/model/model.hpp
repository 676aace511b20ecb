#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>

#include "stint/model/model_config.hpp"
#include "stint/model/model_options.hpp"

namespace stint {

/// A network that Stint trains. It draws all its random numbers from libtorch's generator, which
/// is seeded anew for each lane, and keeps no state outside its parameters.
class Model : public torch::nn::Module {
 public:
  /// `inputs` has the samples on its first axis.
  virtual torch::Tensor forward(const torch::Tensor& inputs) = 0;
};

/// What the data demands of a model, for one sample.
struct ModelShapes {
  Shape input;
  Shape output;
};

/// Builds a model once the data is known.
using ModelBuilder = std::function<std::shared_ptr<Model>(const ModelShapes&)>;

std::shared_ptr<Model> make_model(const ModelConfig& config, const ModelShapes& shapes);

/// Flatten, then `layers`: Linear, ReLU and Dropout, numbered as `nn.Sequential` numbers them.
ModelBuilder configure_mlp(ModelOptions& options);

}  // namespace stint
