#pragma once

#include <variant>

#include "device/score_kernels.hpp"
#include "device/update_kernels.hpp"
#include "device/vector_kernels.hpp"

namespace stint {

/// All that a device computes outside libtorch. Every pointer in a kernel is to the device's
/// memory.
using Kernel = std::variant<
    kernels::OrderedSums, kernels::FiniteCheck, kernels::UnitFloats, kernels::NormalisedFloats,
    kernels::CopyUnlessSkipped, kernels::StatisticChanges, kernels::DropChanges,
    kernels::BlockSquares, kernels::RangeSums, kernels::ClipScale, kernels::Update,
    kernels::LambFinish, kernels::PlaceLabels<1>, kernels::PlaceLabels<kernels::kWideGroup>,
    kernels::CountLabels, kernels::CountReals, kernels::CountClasses, kernels::CountSides,
    kernels::FoldScore, kernels::ClearEmptyLane, kernels::WeighStep, kernels::MovingAverage>;

}  // namespace stint
