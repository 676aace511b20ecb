#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stint/model/model.hpp"
#include "stint/model/model_options.hpp"

/// Each of these adds a value to a flag. Call them before `stint::main`. A name that is taken, or
/// that has more than a-z, 0-9, `-` and `_`, throws InputError.
namespace stint {

/// Builds a model once the data is known. libtorch's generator has been seeded with `--seed`.
using ModelBuilder = std::function<std::shared_ptr<Model>(const ModelShapes&)>;

/// For `--model`. `configure` reads the keys of `--model-config`.
void register_model(const std::string& name, std::function<ModelBuilder(ModelOptions&)> configure);

enum class LossTargets {
  kClasses,  ///< int64, and the outputs have a score for each class on their second axis.
  kReal,     ///< float32, in the shape of the outputs.
};

using LossFunction =
    std::function<torch::Tensor(const torch::Tensor& outputs, const torch::Tensor& targets)>;

/// For `--loss`. The function returns the mean over the batch.
void register_loss(const std::string& name, LossTargets targets, LossFunction loss);

struct Sample {
  /// Without an axis for the batch. Bytes are divided by 255, as in files.
  std::vector<torch::Tensor> inputs;
  torch::Tensor target;
};

struct Samples {
  int64_t count = 0;
  /// It must give the same sample for the same index every time, and all in one shape. Any number
  /// of threads may call it at once.
  std::function<Sample(int64_t index)> get;
  /// For a loss that takes classes, unless `--num-classes` is given.
  int64_t classes = 0;
};

/// For `--data-path NAME:TEXT` and `--val-path`. Each rank calls `open` with the text, which may be
/// empty.
void register_source(const std::string& name, std::function<Samples(const std::string&)> open);

}  // namespace stint
