#pragma once

#include "stint/base/json.hpp"
#include "stint/comm/world.hpp"
#include "stint/config/train_config.hpp"
#include "stint/engine/compute_settings.hpp"
#include "stint/io/file_system.hpp"

namespace stint {

/// Collective. The fewest cores that any rank has to itself.
int64_t share_of_cores(const World& world);

/// Collective. Settles `global_batch_size` and `threads`, the two settings that a first launch
/// takes from its surroundings and later launches must not. They come from the flags, else from
/// `saved`, the settings of the checkpoint being resumed, else from the run's `config.yaml`, else
/// from the ranks and cores. Says so if the ranks are a poor fit.
void settle_lanes_and_threads(const World& world, FileSystem& files, const Json* saved,
                              TrainConfig& config);

/// Runs `work`. If that runs out of memory, the error names smaller lanes that make the same step.
void advising_on_memory(const TrainConfig& config, const std::function<void()>& work);

ComputeSettings compute_settings(const TrainConfig& config, const Device& device);

}  // namespace stint
