#pragma once

#include <variant>

#include "stint/device/score_passes.hpp"
#include "stint/device/update_passes.hpp"
#include "stint/device/vector_passes.hpp"

namespace stint {

/// All that a device computes outside libtorch. Every pointer in a pass is to the device's memory.
using Pass = std::variant<passes::OrderedSums, passes::FiniteCheck, passes::UnitFloats,
                          passes::NormalisedFloats, passes::CopyUnlessSkipped,
                          passes::StatisticChanges, passes::DropChanges, passes::BlockSquares,
                          passes::RangeSums, passes::ClipScale, passes::Update, passes::LambFinish,
                          passes::PlaceLabels<1>, passes::PlaceLabels<passes::kWideTeam>,
                          passes::CountLabels, passes::CountReals, passes::FoldScore>;

}  // namespace stint
