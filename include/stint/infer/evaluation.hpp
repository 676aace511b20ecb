#pragma once

#include "stint/comm/world.hpp"
#include "stint/infer/weights_choice.hpp"

namespace stint {

/// Collective. The fields of an `epoch` record that come from validation, and which weights they
/// are of. The batches and the order of the sums are those of training, on any number of ranks.
Json evaluate(const World& world, const InferenceRequest& request);

}  // namespace stint
