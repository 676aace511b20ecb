#pragma once

#include <optional>

#include "comm/world.hpp"
#include "sources/run_data.hpp"
#include "train/train_config.hpp"

namespace stint {

/// Collective. Starts, resumes or recovers the run that `config` describes, and trains until it is
/// finished or has to stop. Failures that all ranks know of are thrown as AgreedError.
ExitCode launch(const World& world, TrainConfig config);

using LoadData = std::function<RunData(const DataRequest&)>;

/// The same, for a front end that has data of its own.
ExitCode launch_with(const World& world, TrainConfig config, const LoadData& load);

/// Collective. Throws AgreedError unless all ranks have these settings.
void check_ranks_agree(const Communicator& ranks, const TrainConfig& config);

/// Makes the checks of a launch on this process alone, in silence, and writes nothing. It starts
/// and ends MPI. Runs in a row that have the same data read it once.
class RunChecker {
 public:
  RunChecker();

  /// Throws what the launch would.
  bool is_finished(const TrainConfig& config);

 private:
  SoloWorld solo_;
  std::optional<DataRequest> loaded_for_;
  RunData data_;
};

}  // namespace stint
