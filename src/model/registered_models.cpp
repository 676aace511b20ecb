#include "stint/model/registered_models.hpp"

#include "built_in.hpp"
#include "stint/base/named.hpp"
#include "stint/model/layers.hpp"

namespace stint {
namespace {

Named<std::function<ModelBuilder(ModelOptions&)>>& models() {
  static Named<std::function<ModelBuilder(ModelOptions&)>> registered;
  return registered;
}

/// Their names. The first call registers them, ahead of any other.
const std::vector<std::string>& built_in_models() {
  static const std::vector<std::string> names = [] {
    models().add("mlp", configure_mlp);
    models().add("resnet18", configure_resnet18);
    models().add("resnet50", configure_resnet50);
    models().add("board_convnet", configure_board_convnet);
    models().add("board_transformer", configure_board_transformer);
    return models().names();
  }();
  return names;
}

ModelBuilder configure(const std::string& name, ModelOptions& options) {
  built_in_models();
  if (const auto* found = models().find(name)) return (*found)(options);
  throw InputError("there is no model " + name);
}

}  // namespace

void register_model(const std::string& name, std::function<ModelBuilder(ModelOptions&)> configure) {
  built_in_models();
  models().add(name, std::move(configure));
}

bool is_built_in(const std::string& model) {
  return std::ranges::count(built_in_models(), model) > 0;
}

std::vector<std::string> model_names() {
  built_in_models();
  return models().names();
}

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
  }
  return model;
}

}  // namespace stint
