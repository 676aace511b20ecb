#include "stint/model/model.hpp"

#include <fmt/format.h>

#include <map>

#include "stint/base/error.hpp"
#include "stint/model/layers.hpp"

namespace stint {
namespace {

using Configure = ModelBuilder (*)(ModelOptions&);

const std::map<std::string, Configure>& built_in_models() {
  static const std::map<std::string, Configure> models{
      {"mlp", configure_mlp},
      {"resnet18", configure_resnet18},
      {"resnet50", configure_resnet50},
      {"board_convnet", configure_board_convnet},
      {"board_transformer", configure_board_transformer}};
  return models;
}

}  // namespace

void ModelShapes::refuse(const std::string& model, const std::string& needs) const {
  throw InputError(fmt::format("{} {}, but the data has inputs of {} and calls for outputs of {}",
                               model, needs, shape_text(input), shape_text(output)));
}

torch::Tensor ModelShapes::as_output(const torch::Tensor& rows) const {
  if (output.size() == 1) return rows;
  Shape shape = output;
  shape.insert(shape.begin(), rows.size(0));
  return rows.view(shape);
}

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const auto& [name, configure] : built_in_models()) names.push_back(name);
  return names;
}

std::string resolve_model_options(const ModelConfig& config) {
  ModelOptions options(config.options);
  built_in_models().at(config.name)(options);
  return options.resolved();
}

std::shared_ptr<Model> make_model(const ModelConfig& config, const ModelShapes& shapes) {
  ModelOptions options(config.options);
  std::shared_ptr<Model> model = built_in_models().at(config.name)(options)(shapes);
  for (const auto& module : model->modules(/*include_self=*/false)) {
    if (auto* norm = dynamic_cast<layers::BatchNorm*>(module.get()))
      norm->momentum = config.bn_momentum;
  }
  return model;
}

}  // namespace stint
