#pragma once

#include <memory>
#include <optional>
#include <string>

#include "comm/transport.hpp"
#include "comm/world.hpp"
#include "device/gpu.hpp"

namespace stint {

/// A rank lacks a GPU that is wanted, or that another has.
class MissingGpu : public AgreedError {
 public:
  explicit MissingGpu(const std::string& message) : AgreedError(message, ExitCode::kBadInput) {}
};

/// Collective. Returns this rank's place among the GPUs that it sees, or nothing if all ranks are
/// to use the CPU. `wanted` is "auto" or "cuda". The place goes by the rank on the node,
/// unless it sees only one GPU, as when Slurm binds one to each task. Throws MissingGpu, or
/// AgreedError if two ranks would share a GPU, on which NCCL can hang.
std::optional<int> choose_gpu(const Communicator& all, const Communicator& node,
                              const std::string& wanted, const GpuList& visible);

/// Collective. Opens this rank's device, and connects it to the others. `wanted` may also be "cpu".
std::unique_ptr<Transport> open_transport(const World& world, const std::string& wanted);

/// Call it before the process starts any thread.
void prepare_gpu_environment();

}  // namespace stint
