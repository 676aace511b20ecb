#pragma once

#include "stint/data/run_data.hpp"

namespace stint {

/// Puts the transforms between the stored rows and the model, and checks that training and
/// validation then agree in shape. Sets `data.info`'s shapes and adds to `data.notes`.
void prepare_samples(RunData& data, bool for_gpu);

}  // namespace stint
