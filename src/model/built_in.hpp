#pragma once

#include "stint/model/registry.hpp"

/// docs/models.md describes these.
namespace stint {

ModelBuilder configure_mlp(ModelOptions& options);
ModelBuilder configure_resnet18(ModelOptions& options);
ModelBuilder configure_resnet50(ModelOptions& options);
ModelBuilder configure_board_convnet(ModelOptions& options);
ModelBuilder configure_board_transformer(ModelOptions& options);

}  // namespace stint
