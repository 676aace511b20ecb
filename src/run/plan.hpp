#pragma once

#include "checkpoint/recovery.hpp"
#include "metrics/launch_history.hpp"
#include "run/run_record.hpp"
#include "sources/run_data.hpp"
#include "train/backend.hpp"

namespace stint {

/// Start-up decides everything about a run in three steps, each of which takes the result of the
/// one before. They write nothing, and each is collective. Whatever they guess is filled into
/// `config`.

/// Where the run goes on from, and with how many lanes and threads.
struct StartPlan {
  TrainConfig config;
  Recovery recovery = {};
  /// Only on rank 0.
  LaunchHistory history = {};
  /// From the run directory, `--resume` or `--checkpoint`, and what it says of its run.
  std::optional<Checkpoint> start = {};
  RunRecord saved = {};

  /// For `eval` and `predict`: the weights, and whether `config.data` names only the data to run
  /// on. If not, that is its validation side.
  Path weights_file = {};
  bool uses_all_data = false;
};

struct DataPlan : StartPlan {
  RunData data;
};

struct RunPlan : DataPlan {
  /// What its checkpoints will say of it.
  RunRecord record = {};
  /// Bits of `Reset`.
  uint32_t resets = 0;
  Use use = Use::kTrain;
};

StartPlan plan_start(const World& world, const Device& device, TrainConfig config);
/// What to load for `plan_data`.
DataRequest data_request(const StartPlan& plan, const Device& device);
DataPlan plan_data(StartPlan start, RunData data);
/// Throws unless the model and all other settings fit the checkpoint.
RunPlan plan_model(const Communicator& ranks, const Device& device, DataPlan earlier);

/// All three, with their times in the log.
RunPlan plan_run(const World& world, const Device& device, TrainConfig config,
                 const std::function<RunData(DataRequest)>& load);

/// Collective.
RunRecord read_run_record(const Communicator& ranks, const Checkpoint& checkpoint);
/// What `--precision` means on this device.
std::string resolve_precision(const std::string& precision, const Device& device);
/// Collective. Runs one step of start-up, unless a stop signal has come, and logs its time.
void timed_step(const Communicator& ranks, const char* name, const std::function<void()>& step);

}  // namespace stint
