#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/range.hpp"
#include "base/stateful.hpp"
#include "data/blocks.hpp"

namespace stint {

class StreamOrder;

struct SamplerConfig {
  int64_t samples = 0;
  /// Samples per lane.
  int64_t batch_size = 1;
  int64_t lanes = 1;
  bool shuffle = false;
  bool drop_last = false;
  int64_t seed = 0;
  /// If set, the samples lie in these blocks and come in a StreamOrder.
  std::shared_ptr<const Blocks> blocks = nullptr;
  int64_t window_rows = 0;
};

/// Says which samples each lane takes in each step. Its whole state is an epoch and a position, so
/// it can stop anywhere and go on at no cost. It knows nothing of ranks.
class Sampler final : public Stateful {
 public:
  explicit Sampler(SamplerConfig config) : config_(std::move(config)) {}

  const SamplerConfig& config() const { return config_; }
  /// Whole passes so far.
  int64_t epoch() const { return epoch_; }
  /// Samples of this epoch that were used.
  int64_t position() const { return position_; }
  int64_t steps_per_epoch() const { return divide_up(epoch_samples(), global_batch()); }
  int64_t steps_into_epoch() const { return divide_up(position_, global_batch()); }
  bool exhausted() const { return position_ >= epoch_samples(); }

  /// The size of the coming step. Only an epoch's last step may be short.
  int64_t step_samples() const;
  /// How many lanes have samples in the coming step. They are the first ones.
  int64_t active_lanes() const { return divide_up(step_samples(), config_.batch_size); }
  /// The samples of one lane in the coming step.
  std::vector<int64_t> indices(int64_t lane) const;

  void advance() { position_ += step_samples(); }
  void start_next_epoch();

  Json save() const override;
  void restore(const Json& state) override;

 private:
  int64_t global_batch() const { return config_.batch_size * config_.lanes; }
  int64_t epoch_samples() const;

  SamplerConfig config_;
  int64_t epoch_ = 0;
  int64_t position_ = 0;
  /// Worked out when it is first needed in each epoch.
  mutable std::shared_ptr<const StreamOrder> stream_;
};

}  // namespace stint
