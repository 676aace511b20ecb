#include "stint/model/model.hpp"

#include <map>

namespace stint {
namespace {

using Configure = ModelBuilder (*)(ModelOptions&);

const std::map<std::string, Configure>& built_in_models() {
  static const std::map<std::string, Configure> models{{"mlp", configure_mlp}};
  return models;
}

}  // namespace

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
  return built_in_models().at(config.name)(options)(shapes);
}

}  // namespace stint
