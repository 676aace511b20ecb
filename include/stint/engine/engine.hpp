#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stint/comm/lane_sum.hpp"
#include "stint/data/device_loader.hpp"
#include "stint/io/safetensors.hpp"
#include "stint/metrics/meter.hpp"
#include "stint/model/model_config.hpp"
#include "stint/optim/flat_layout.hpp"

namespace stint {

struct EngineConfig {
  ModelConfig model;
  LossConfig loss;
  /// "fp32", "bf16" or "fp16".
  std::string precision;
  int64_t seed = 0;
  int64_t batch_size = 1;
  bool validates = false;
  bool sync_bn = false;
  /// These two only decide the sharding.
  int ranks = 1;
  std::optional<int64_t> bucket_bytes = std::nullopt;
};

/// What makes one lane of one step what it is, beside its batch.
struct LaneContext {
  /// Seeds every random number of the lane.
  uint64_t key = 0;
  /// The lane's part of the step's samples.
  double share = 0;
  double loss_scale = 1;
  /// If set, batch norms take in the lanes that the other ranks run at the same time.
  Transport* synced_norms = nullptr;
};

/// On the device.
struct ScorePlace {
  passes::Score* score;
  /// Raised if the loss is NaN or infinite.
  uint64_t* not_finite;
};

/// Where a training lane's results go. The spans are on the device.
struct LaneOutput {
  /// Laid out like the weights. It gets the gradient of the lane's share of the step's scaled mean
  /// loss, and the lane's share of the change in the statistics.
  std::span<float> gradient;
  /// Set for each parameter that the loss depends on.
  std::vector<bool>& used;
  /// Unless it is empty, it gets the new values of the integer buffers.
  std::span<int64_t> counters;
  ScorePlace score;
  const Ready& ready;
};

/// One of a model's outputs for a batch, on the host, as float32 or int64.
struct Prediction {
  std::string name;
  TensorSpec row;
  std::string values;
};

/// Runs a model and its loss on one lane at a time, and never waits for the device. The model's
/// parameters are views into one flat buffer. It communicates only for synced norms, and keeps
/// libtorch out of the modules that use it.
class Engine {
 public:
  /// Initialises the weights from the seed as PyTorch does on a processor.
  Engine(const EngineConfig& config, const SourceInfo& data, Device& device);
  ~Engine();

  const FlatLayout& layout() const;
  const Sharding& sharding() const;
  /// Of `sharding().padded_size()` elements.
  std::span<float> weights() const;
  /// The model's integer buffers, end to end.
  std::span<int64_t> counters() const;
  /// The same memory and the frozen parameters, under PyTorch's names.
  const std::vector<TensorRef>& state_dict() const;
  /// Buffers that change, but that PyTorch leaves out of a `state_dict`.
  const std::vector<TensorRef>& unlisted_state() const;
  /// The name of the last module that has parameters.
  std::string head() const;

  /// Whether only running the model can show that it fits the data and the loss.
  bool needs_rehearsal() const;
  /// Runs it as for training and for validation, and changes nothing.
  void rehearse(const DeviceBatch& batch);
  /// The names of `Tally::own`, once it has run.
  std::vector<std::string> own_metrics(bool training) const;

  /// Throws InputError, naming the row, for a token or a target that the model or loss cannot take.
  void check(const Batch& batch) const;

  /// Changes no weight or buffer. With synced norms it is collective.
  void train(const DeviceBatch& batch, const LaneContext& lane, const LaneOutput& output);
  /// Joins the collectives of one `train` of the other ranks, and adds nothing to them.
  void stand_in(Transport& synced_norms);

  /// `key` seeds any random numbers.
  void evaluate(const DeviceBatch& batch, uint64_t key, ScorePlace into);
  /// The outputs that have a row for each sample. The main one is named "outputs". It waits for
  /// the device.
  std::vector<Prediction> predict(const DeviceBatch& batch, uint64_t key);
  Tally tally_of(const passes::Score& score) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stint
