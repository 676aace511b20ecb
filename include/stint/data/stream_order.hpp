#pragma once

#include <cstdint>

#include "stint/data/blocks.hpp"
#include "stint/data/sampler.hpp"

namespace stint {

/// One epoch's order for data that is read a block at a time. The epoch's permuted blocks are laid
/// end to end and cut into one span per lane, and each lane shuffles inside one window of its span
/// after another. So a block is needed by one lane, and for a short time. With no shuffling, a lane
/// takes its span as it lies.
class StreamOrder {
 public:
  /// `config.blocks` must be set.
  StreamOrder(SamplerConfig config, int64_t epoch);

  int64_t epoch() const { return epoch_; }
  /// The sample at a position of the epoch.
  int64_t operator()(int64_t position) const;

 private:
  Range span_of(int64_t lane) const;

  SamplerConfig config_;
  int64_t epoch_;
  Blocks laid_out_;
};

}  // namespace stint
