#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "checkpoint/snapshot.hpp"
#include "comm/transport.hpp"
#include "data/sampler.hpp"
#include "io/file_system.hpp"
#include "metrics/history.hpp"
#include "optim/update_rule.hpp"

namespace stint {

/// What a launch goes on from.
struct Beginning {
  /// Empty for a new run.
  Path checkpoint;
  /// The names of its files.
  std::vector<std::string> files;
  /// Bits of `Reset`.
  uint32_t resets;
  int64_t step;
  int64_t epoch;
  /// Where the schedule ends, and where the present limits end the run. 0 if that is not known.
  int64_t scheduled_steps;
  int64_t last_step;
  bool is_finished;
  /// Under `--ema`, laid out like the weights.
  std::span<float> average;
};

/// What the user's callbacks have asked for.
struct Reply {
  bool finishes = false;
  /// Numbers for `metrics.jsonl`, by name.
  EpochMetrics logged = {};
};

/// The part of a back end that runs a user's script, which has its own data, optimizer and
/// callbacks, and writes the model's files itself. Every rank makes the same calls in the same
/// order, and all but `files` and `groups` are collective and throw AgreedError.
class Hooks {
 public:
  enum class Pass { kLastStep, kTraining, kValidation };

  virtual ~Hooks() = default;

  /// Not collective. Memory that it will be shown, and of which a script may keep a view for ever.
  virtual void share(const Buffer<float>& buffer) = 0;

  /// Loads or initialises the model and the script's state. For a new run it returns what the loss
  /// is a mean over, for each sample.
  virtual std::optional<double> begin(const Beginning& beginning) = 0;

  /// This rank's files of a checkpoint. Their memory lasts until the next call.
  virtual std::vector<Payload> files() = 0;

  /// This rank's lanes will ask for their batches in order, from this place of the sampler on.
  virtual void start_loading(bool training, const Sampler& from, Range lanes, int64_t step) = 0;

  /// The settings of the coming update, given the rate of the run's own schedule, which it may
  /// replace. Null for those of the config.
  virtual const ParameterGroups* groups(double& lr) = 0;

  /// Whether the next two are to be called, around each update that is not skipped.
  virtual bool takes_gradient() const = 0;

  /// The gradient is whole, and it must multiply the parameters' part by `factor`. It may take
  /// parameters out of `used`.
  virtual void before_update(std::span<float> gradient, double factor, std::vector<bool>& used) = 0;

  /// With clipping, the gradient's norm is there on the device, and else it is null. It must leave
  /// all ranks with the same value of each weight that it updates.
  virtual void after_update(double* gradient_norm, Transport& transport,
                            std::span<float> weights) = 0;

  /// Merges what the lanes of a step or a round of validation have given beside their losses.
  virtual void end_round(bool training, bool counts) = 0;

  /// Without "train_" or "val_". `forget` starts a pass anew.
  virtual EpochMetrics metrics(Pass pass) = 0;
  virtual void forget(Pass pass) = 0;

  /// `event` is a callback's name, without "on_".
  virtual Reply notify(const char* event, int64_t step, int64_t epoch, const Json& record) = 0;
};

}  // namespace stint
