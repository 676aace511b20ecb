#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stint/comm/transport.hpp"
#include "stint/data/loader.hpp"
#include "stint/io/safetensors.hpp"
#include "stint/metrics/meter.hpp"
#include "stint/model/model_config.hpp"
#include "stint/optim/flat_layout.hpp"

namespace stint {

/// Sets libtorch up for repeatable results on `threads` threads. Call it before making an Engine.
void configure_compute(int threads);

std::string libtorch_version();

struct EngineConfig {
  ModelConfig model;
  LossConfig loss;
  /// "fp32", "bf16" or "fp16".
  std::string precision;
  int64_t seed = 0;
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

/// Runs a model and its loss on one lane at a time. The model's parameters are views into one flat
/// buffer. It communicates only for synced norms, and keeps libtorch out of the modules that use
/// it.
class Engine {
 public:
  /// Initialises the weights from the seed as PyTorch does. `ranks` only decides the buffer's
  /// padding.
  Engine(const EngineConfig& config, const SourceInfo& data, int ranks);
  ~Engine();

  const FlatLayout& layout() const;
  const Sharding& sharding() const;
  /// Of `sharding().padded_size()` elements.
  std::span<float> weights() const;
  /// The model's integer buffers, end to end.
  std::span<int64_t> counters() const;
  /// The same memory and the frozen parameters, under PyTorch's names.
  const std::vector<TensorRef>& state_dict() const;
  /// The name of the last module that has parameters.
  std::string head() const;

  /// Writes the gradient of the lane's share of the step's scaled mean loss to `gradient`, which is
  /// laid out like the weights, and sets `used` for each parameter that the loss depends on. The
  /// buffers are left as they were: `gradient` gets the lane's share of the change in the
  /// statistics, and `counters`, unless it is empty, their new values.
  ///
  /// With synced norms it is collective, unless it throws InputError.
  Tally train(const Batch& batch, const LaneContext& lane, std::span<float> gradient,
              std::vector<bool>& used, std::span<int64_t> counters);
  /// Whether the last `train` had a finite loss, but too few values for some batch norm's variance.
  bool lacked_variance() const;
  /// Joins the collectives of one `train` of the other ranks, and adds nothing to them.
  void stand_in(Transport& synced_norms);

  Tally evaluate(const Batch& batch);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stint
