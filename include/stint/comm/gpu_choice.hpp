#pragma once

#include <string>
#include <vector>

#include "stint/comm/communicator.hpp"

namespace stint {

/// Collective. Returns this rank's place in `visible`, the ids of the GPUs that it sees. That goes
/// by its rank on the node, unless it sees only one, as when Slurm binds a GPU to each task. Throws
/// AgreedError if a rank sees none, or if two would share one, on which NCCL can hang.
int choose_gpu(const Communicator& all, const Communicator& node,
               const std::vector<std::string>& visible);

}  // namespace stint
