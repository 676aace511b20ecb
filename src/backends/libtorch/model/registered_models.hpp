#pragma once

#include "stint/model/registry.hpp"
#include "train/train_config.hpp"

namespace stint {

std::vector<std::string> model_names();
/// See `BackendSpec::resolve_options`.
std::string resolve_model_options(const ModelConfig& config);

/// For a name among `model_names`.
std::shared_ptr<Model> make_model(const ModelConfig& config, const ModelShapes& shapes);

bool is_built_in(const std::string& model);

/// The built-in models, which docs/models.md describes.
ModelBuilder configure_mlp(ModelOptions& options);
ModelBuilder configure_resnet18(ModelOptions& options);
ModelBuilder configure_resnet50(ModelOptions& options);
ModelBuilder configure_board_convnet(ModelOptions& options);
ModelBuilder configure_board_transformer(ModelOptions& options);

}  // namespace stint
