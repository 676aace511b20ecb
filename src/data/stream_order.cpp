#include "data/stream_order.hpp"

#include "base/keyed_random.hpp"
#include "data/permutation.hpp"

namespace stint {

StreamOrder::StreamOrder(SamplerConfig config, int64_t epoch)
    : config_(std::move(config)), epoch_(epoch) {
  const Blocks& blocks = *config_.blocks;
  const Permutation order(blocks.count(), make_key(Purpose::kEpochOrder, config_.seed, epoch));
  for (int64_t i = 0; i < blocks.count(); ++i)
    laid_out_.add(blocks.place_of(config_.shuffle ? order(i) : i));
}

/// A lane's span is as long as all its batches, the short last step's included.
Range StreamOrder::span_of(int64_t lane) const {
  const int64_t global_batch = config_.batch_size * config_.lanes;
  const auto start = [&](int64_t of) {
    const int64_t before = of * config_.batch_size;
    return (config_.samples / global_batch * before) +
           std::min(before, config_.samples % global_batch);
  };
  return {start(lane), start(lane + 1)};
}

int64_t StreamOrder::operator()(int64_t position) const {
  const int64_t batch = position / config_.batch_size;
  const int64_t lane = batch % config_.lanes;
  const int64_t taken =
      (batch / config_.lanes * config_.batch_size) + (position % config_.batch_size);
  const Range span = span_of(lane);
  if (!config_.shuffle) return laid_out_.row(span.begin + taken);
  // Equal windows, so that the last is not a small one that mixes poorly.
  const int64_t length = divide_up(span.size(), divide_up(span.size(), config_.window_rows));
  const int64_t first = taken / length * length;
  const Permutation inside(std::min(length, span.size() - first),
                           make_key(Purpose::kWindowOrder, config_.seed, epoch_, lane, first));
  return laid_out_.row(span.begin + first + inside(taken - first));
}

}  // namespace stint
