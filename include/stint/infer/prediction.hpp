#pragma once

#include "stint/comm/world.hpp"
#include "stint/infer/weights_choice.hpp"

namespace stint {

/// Collective. Writes the model's outputs for every sample, in input order. They grow in a folder
/// beside `output`, from which a later call goes on, on any number of ranks.
void predict(const World& world, const InferenceRequest& request, const Path& output);

}  // namespace stint
