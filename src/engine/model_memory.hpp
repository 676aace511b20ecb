#pragma once

#include <span>
#include <vector>

#include "stint/comm/transport.hpp"
#include "stint/device/buffer.hpp"
#include "stint/io/safetensors.hpp"
#include "stint/model/model.hpp"
#include "stint/optim/flat_layout.hpp"

namespace stint {

/// Moves a model's trained parameters and running statistics into one flat buffer, and its integer
/// buffers into another. Frozen parameters stay where they are, so they are never exchanged.
class ModelMemory {
 public:
  /// `ranks` only decides the padding.
  ModelMemory(const Model& model, int ranks);

  const FlatLayout& layout() const { return layout_; }
  const Sharding& sharding() const { return sharding_; }
  std::span<float> weights() const { return weights_.span(); }
  std::span<int64_t> counters() { return counters_; }
  /// In the order of the layout.
  const std::vector<at::Tensor>& trained() const { return trained_; }
  const std::vector<TensorRef>& state_dict() const { return state_dict_; }

  /// Call these around a lane, which may change the buffers. `restore_buffers` puts them back.
  void keep_buffers();
  void restore_buffers();
  /// Writes `share` of what the lane changed to the statistics' part of `gradient`. Returns false
  /// if it had to leave out a change that was not finite.
  bool write_changes(double share, std::span<float> gradient) const;

 private:
  std::span<float> statistics() const {
    return weights().subspan(layout_.statistics().begin, layout_.statistics().size());
  }

  FlatLayout layout_;
  std::vector<Range> statistics_;
  Sharding sharding_{0, 1};
  Buffer<float> weights_;
  std::vector<int64_t> counters_;
  std::vector<at::Tensor> trained_;
  std::vector<TensorRef> state_dict_;
  std::vector<float> kept_statistics_;
  std::vector<int64_t> kept_counters_;
};

}  // namespace stint
