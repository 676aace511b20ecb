#pragma once

#include "stint/model/model.hpp"
#include "stint/model/model_config.hpp"

namespace stint {

/// For a name among `model_names`.
std::shared_ptr<Model> make_model(const ModelConfig& config, const ModelShapes& shapes);

bool is_built_in(const std::string& model);

}  // namespace stint
