#pragma once

#include <string>
#include <utility>
#include <vector>

#include "checkpoint/recovery.hpp"
#include "checkpoint/snapshot.hpp"
#include "data/sampler.hpp"
#include "metrics/history.hpp"
#include "metrics/metrics_log.hpp"
#include "objective/tally.hpp"
#include "optim/loss_scale.hpp"
#include "optim/schedule.hpp"
#include "optim/sharded_optimizer.hpp"
#include "sources/run_data.hpp"
#include "train/flat_model.hpp"
#include "train/skipped_images.hpp"
#include "train/train_config.hpp"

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
  /// Collective. Leaves out what the bits of `Reset` name.
  void load(const Communicator& ranks, FileSystem& files, const Checkpoint& checkpoint,
            uint32_t resets);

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
  FlatModel model;
  ShardedOptimizer optimizer;
  LossScale loss_scale;

 private:
  struct Component {
    std::string name;
    Stateful* state;
    uint32_t reset_by = 0;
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
