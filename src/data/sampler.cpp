#include "data/sampler.hpp"

#include <nlohmann/json.hpp>

#include "base/keyed_random.hpp"
#include "data/permutation.hpp"
#include "data/stream_order.hpp"

namespace stint {

int64_t Sampler::epoch_samples() const {
  return config_.samples - (config_.drop_last ? config_.samples % global_batch() : 0);
}

int64_t Sampler::step_samples() const {
  return std::clamp<int64_t>(epoch_samples() - position_, 0, global_batch());
}

std::vector<int64_t> Sampler::indices(int64_t lane) const {
  const int64_t first = position_ + (lane * config_.batch_size);
  const Range positions =
      intersect({first, first + config_.batch_size}, {position_, position_ + step_samples()});
  const Permutation order(config_.samples, make_key(Purpose::kEpochOrder, config_.seed, epoch_));
  if (config_.blocks && (!stream_ || stream_->epoch() != epoch_)) {
    stream_ = std::make_shared<StreamOrder>(config_, epoch_);
  }
  std::vector<int64_t> indices;
  indices.reserve(positions.size());
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    if (stream_) {
      indices.push_back((*stream_)(position));
    } else {
      indices.push_back(config_.shuffle ? order(position) : position);
    }
  }
  return indices;
}

void Sampler::start_next_epoch() {
  ++epoch_;
  position_ = 0;
}

Json Sampler::save() const { return {{"epoch", epoch_}, {"position", position_}}; }

void Sampler::restore(const Json& state) {
  epoch_ = count_from_json(state.at("epoch"));
  position_ = count_from_json(state.at("position"));
}

}  // namespace stint
