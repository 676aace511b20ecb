#pragma once

#include "sources/run_data.hpp"
#include "sources/scaling.hpp"

namespace stint {

/// The transforms of the training side, or of the validation side.
TransformList transforms_for(const DataConfig& config, bool is_validation);

/// Puts the transforms between the stored rows and the model, and checks that training and
/// validation then agree in shape. `sides` are those of `data` that have rows, and the last is for
/// validation if it has any. `trained_shape` is that of the first input of a run that is trained
/// already. Sets `data.schema`'s fields and adds to the notes.
void prepare_samples(RunData& data, std::span<const ScaledSide> sides, bool for_gpu,
                     const std::optional<Shape>& trained_shape);

}  // namespace stint
