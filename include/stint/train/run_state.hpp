#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stint/checkpoint/recovery.hpp"
#include "stint/checkpoint/snapshot.hpp"
#include "stint/config/train_config.hpp"
#include "stint/data/sampler.hpp"
#include "stint/engine/engine.hpp"
#include "stint/metrics/history.hpp"
#include "stint/metrics/meter.hpp"
#include "stint/metrics/metrics_log.hpp"
#include "stint/optim/loss_scale.hpp"
#include "stint/optim/schedule.hpp"
#include "stint/optim/sharded_optimizer.hpp"
#include "stint/train/skipped_images.hpp"

namespace stint {

inline constexpr const char* kModelFile = "model.safetensors";
inline constexpr const char* kBuffersFile = "buffers.safetensors";
inline constexpr const char* kStateFile = "state.json";
inline constexpr const char* kRunFile = "run.json";

inline constexpr int64_t kMaxStateBytes = int64_t{256} << 20U;

/// One pass with no shuffle, as in validation.
SamplerConfig pass_over(const Dataset& dataset, const TrainConfig& config);

/// By `--epochs` and `--max-steps`. It counts on from `step` and the sampler's place, as the epochs
/// so far may have had another length.
Horizon horizon_of(const TrainConfig& config, int64_t step, const Sampler& sampler);

/// The loop's own counters.
struct Progress final : Stateful {
  /// Optimizer steps done, skipped ones included.
  int64_t step = 0;
  /// The last step after which an epoch, whole or not, was validated and reported.
  int64_t closed_step = 0;
  /// Steps in a row that were not finite.
  int64_t bad_steps = 0;
  /// Training and validation time that led here, over all launches, by rank 0's clock.
  double seconds = 0;
  /// Whether a limit was reached. For readers only: a resume judges by its own limits.
  bool finished = false;

  Json save() const override;
  void restore(const Json& state) override;
};

/// Everything that a checkpoint holds. Apart from the optimizer's shard it is equal on all ranks.
struct RunState {
  RunState(const TrainConfig& config, const RunData& data, Transport& transport);

  /// This rank's files of a checkpoint. `run_record` is the text of `run.json`.
  std::vector<Payload> payloads(const Communicator& ranks, const std::string& run_record);
  /// Collective. Components that depend on a `changed` setting start afresh.
  void load(const Communicator& ranks, FileSystem& files, const Checkpoint& checkpoint,
            const std::set<std::string>& changed);

  void forget_validation();

  Device& device;
  Progress progress;
  Sampler train_sampler;
  Sampler val_sampler;
  Meter train_meter;
  Meter val_meter;
  Schedule schedule;
  History history;
  BestCheckpoint best;
  MetricsLog metrics;
  SkippedImages skipped_images;
  Engine engine;
  ShardedOptimizer optimizer;
  LossScale loss_scale;

 private:
  struct Component {
    std::string name;
    Stateful* state;
    /// It is left out of a checkpoint while it has nothing to save.
    bool optional = false;
  };

  std::vector<Component> components();
};

/// Collective. Rank 0 reads a JSON file of a checkpoint for all.
std::string share_checkpoint_text(const Communicator& ranks, FileSystem& files,
                                  const Checkpoint& checkpoint, const char* name);

/// Runs `read`, and turns what it throws into an exit code of 3 that names the checkpoint.
void reading_checkpoint(const Checkpoint& checkpoint, const std::function<void()>& read);

}  // namespace stint
