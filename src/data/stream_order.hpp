#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "data/blocks.hpp"
#include "data/sampler.hpp"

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

/// How the memory budget is spent on streaming. It is sized for one rank that holds every lane, so
/// it depends on no rank count.
struct StreamPlan {
  int64_t budget;
  int64_t lanes;
  int64_t row_bytes;

  int64_t window_rows() const { return std::max<int64_t>(1, budget / 3 / lanes / row_bytes); }
  /// For the chunks of the other column, which is usually the labels.
  int64_t minor_bytes_per_lane(bool shuffled) const { return budget / lanes / (shuffled ? 8 : 32); }
};

}  // namespace stint
