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

inline constexpr const char* kStateFile = "state.json";
inline constexpr const char* kRunFile = "run.json";

inline constexpr int64_t kMaxStateBytes = int64_t{256} << 20U;

/// One pass of validation.
SamplerConfig pass_over(const Dataset& dataset, const TrainConfig& config);

/// By `--epochs` and `--max-steps`. It counts on from `step` and the sampler's place, as the epochs
/// so far may have had another length.
Horizon horizon_of(const TrainConfig& config, int64_t step, const Sampler& sampler);

/// The loop's own counters.
struct Progress final : Stateful {
  /// Optimizer steps done, skipped ones included.
  int64_t step = 0;
  /// Those that the steps took, in a run of a language model.
  int64_t tokens = 0;
  int64_t tokens_before_epoch = 0;
  /// The last step after which an epoch, whole or not, was validated and reported.
  int64_t closed_step = 0;
  /// The last step after which a validation ended, or -1.
  int64_t validated_step = -1;
  /// Whether a script's callback has finished the run.
  bool is_called_off = false;
  /// Steps in a row that were not finite.
  int64_t bad_steps = 0;
  /// Training and validation time that led here, over all launches, by rank 0's clock.
  double seconds = 0;
  /// What recent steps' losses were a mean over, for each sample. The next step plans with it.
  std::optional<double> count_per_sample;
  /// Of the last step, if a script has set it.
  std::optional<double> lr;
  /// Whether a limit was reached. For readers only: a resume judges by its own limits.
  bool finished = false;

  Json save() const override;
  void restore(const Json& state) override;
};

/// Everything that a checkpoint holds. Apart from the optimizer's shard it is equal on all ranks.
struct RunState {
  RunState(const TrainConfig& config, const RunData& data, Transport& transport,
           const std::string& class_axis = "");

  /// This rank's files of a checkpoint. `run_record` is the text of `run.json`.
  std::vector<Payload> payloads(const Communicator& ranks, const std::string& run_record);
  /// Collective. Leaves out what the bits of `Reset` name.
  void load(const Communicator& ranks, FileSystem& files, const Checkpoint& checkpoint,
            uint32_t resets);

  /// Collective. Ends the start-up of a new run, or of one that is loaded.
  void begin(const Beginning& beginning);

  void forget_validation();

  /// Collective. Tells a script's callbacks, and does what they ask.
  void notify(const char* event, const Json& record = Json::object());

  Device& device;
  Progress progress;
  Sampler train_sampler;
  Sampler val_sampler;
  Meter train_meter;
  Meter val_meter;
  Schedule schedule;
  History history;
  /// Those of `--val-every`.
  History validations;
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
  void review_scores(const Json& state, uint32_t resets);

  std::set<std::string> reported_;
};

/// Collective. Rank 0 reads a JSON file of a checkpoint for all.
std::string share_checkpoint_text(const Communicator& ranks, FileSystem& files,
                                  const Checkpoint& checkpoint, const char* name);

/// Runs `read`, and turns what it throws into an exit code of 3 that names the checkpoint.
void reading_checkpoint(const Checkpoint& checkpoint, const std::function<void()>& read);

}  // namespace stint
