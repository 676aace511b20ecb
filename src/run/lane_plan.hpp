#pragma once

#include "base/json.hpp"
#include "comm/world.hpp"
#include "io/file_system.hpp"
#include "train/train_config.hpp"

namespace stint {

/// Collective. The fewest cores that any rank has to itself.
int64_t share_of_cores(const World& world);

/// Holds `first_choices` until the run has a `config.yaml`.
inline constexpr const char* kLanesFile = ".lanes";

/// Collective. The lanes and threads that this launch would choose for a new run, as settings.
Json first_choices(const World& world, const TrainConfig& config);

/// Collective. Fills in `global_batch_size` and `threads`, the two settings that a first launch
/// takes from its surroundings and later launches must not. They come from the flags, else from
/// `saved`, the settings of the checkpoint being resumed, else from the run's `config.yaml` or
/// `kLanesFile`, else from the ranks and cores. Says so if the ranks are a poor fit.
void plan_lanes_and_threads(const World& world, FileSystem& files, const Json* saved,
                            TrainConfig& config);

}  // namespace stint
