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

/// What makes one lane of one step what it is, beside its batch.
struct LaneContext {
  /// Seeds every random number of the lane.
  uint64_t key;
  /// The lane's part of the step's samples.
  double share;
};

/// Runs a model and its loss on one lane at a time. The model's parameters are views into one flat
/// buffer. It never communicates, and it keeps libtorch out of the modules that use it.
class Engine {
 public:
  /// Initialises the weights from `seed` as PyTorch does. `ranks` only decides the buffer's
  /// padding.
  Engine(const ModelConfig& model, const std::string& loss, const SourceInfo& data, int64_t seed,
         int ranks);
  ~Engine();

  const FlatLayout& layout() const;
  const Sharding& sharding() const;
  /// Of `sharding().padded_size()` elements.
  std::span<float> weights() const;
  /// The same memory, under PyTorch's names.
  std::vector<TensorRef> state_dict() const;

  /// Writes the gradient of the lane's share of the step's mean loss to `gradient`, which is laid
  /// out like the weights, and sets `used` for each parameter that the loss depends on.
  Tally train(const Batch& batch, const LaneContext& lane, std::span<float> gradient,
              std::vector<bool>& used);
  Tally evaluate(const Batch& batch);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stint
