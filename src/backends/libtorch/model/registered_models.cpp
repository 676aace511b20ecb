#include "backends/libtorch/model/registered_models.hpp"

#include <torch/nn/modules/batchnorm.h>

#include "backends/libtorch/model/layers.hpp"
#include "base/named.hpp"

namespace stint {
namespace {

using Models = Named<std::function<ModelBuilder(ModelOptions&)>>;

const Models& built_in_models() {
  static const Models built_in = [] {
    Models all;
    all.add("mlp", configure_mlp);
    all.add("resnet18", configure_resnet18);
    all.add("resnet50", configure_resnet50);
    all.add("board_convnet", configure_board_convnet);
    all.add("board_transformer", configure_board_transformer);
    return all;
  }();
  return built_in;
}

Models& models() {
  static Models registered = built_in_models();
  return registered;
}

ModelBuilder configure(const std::string& name, ModelOptions& options) {
  if (const auto* found = models().find(name)) return (*found)(options);
  throw InputError("there is no model " + name);
}

}  // namespace

void register_model(const std::string& name, std::function<ModelBuilder(ModelOptions&)> configure) {
  models().add(name, std::move(configure));
}

bool is_built_in(const std::string& model) { return built_in_models().find(model) != nullptr; }

std::vector<std::string> model_names() { return models().names(); }

std::string resolve_model_options(const ModelConfig& config) {
  ModelOptions options(config.options);
  if (!is_model_file(config.name)) configure(config.name, options);
  return options.resolved();
}

std::shared_ptr<Model> make_model(const ModelConfig& config, const ModelShapes& shapes) {
  ModelOptions options(config.options);
  std::shared_ptr<Model> model = configure(config.name, options)(shapes);
  for (const auto& module : model->modules(/*include_self=*/false)) {
    if (auto* norm = dynamic_cast<layers::BatchNorm*>(module.get()))
      norm->momentum = config.bn_momentum;
    if (config.bn_momentum == ModelConfig().bn_momentum) continue;
    const auto set = [&](auto* norm) {
      if (norm != nullptr) norm->options.momentum(config.bn_momentum);
    };
    set(module->as<torch::nn::BatchNorm1dImpl>());
    set(module->as<torch::nn::BatchNorm2dImpl>());
    set(module->as<torch::nn::BatchNorm3dImpl>());
  }
  return model;
}

}  // namespace stint
