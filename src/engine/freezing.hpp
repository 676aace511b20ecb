#pragma once

#include "stint/model/model.hpp"

namespace stint {

/// Stops the gradients that the config names. Throws InputError for a name that fits nothing, or if
/// nothing is left to train.
void freeze_parameters(const Model& model, const ModelConfig& config);

/// Like `Module::train`, but a frozen layer also keeps its running statistics, and uses them.
void set_training(Model& model, bool training);

}  // namespace stint
