#pragma once

#include <map>
#include <span>
#include <vector>

#include "stint/comm/sharding.hpp"
#include "stint/device/device.hpp"
#include "stint/io/safetensors.hpp"
#include "stint/network/network.hpp"
#include "stint/optim/flat_layout.hpp"

namespace stint {

/// Moves a model to the device: its trained parameters and running statistics into one flat buffer,
/// and its integer buffers into another. Frozen parameters and constants are in neither, so they
/// are never exchanged.
///
/// The model itself gets a working copy of its buffers. So a lane changes none of the run's state,
/// and may run while a checkpoint is being copied out.
class ModelMemory {
 public:
  /// `ranks` and `bucket_bytes` only decide the sharding.
  ModelMemory(const std::vector<NetworkTensor>& tensors, Device& device, int ranks,
              std::optional<int64_t> bucket_bytes);

  const FlatLayout& layout() const { return layout_; }
  const Sharding& sharding() const { return sharding_; }
  std::span<float> weights() const { return weights_.span(); }
  std::span<int64_t> counters() const { return counters_.span(); }
  /// In the order of the layout.
  const std::vector<at::Tensor>& trained() const { return trained_; }
  const std::vector<TensorRef>& state_dict() const { return state_dict_; }

  const std::vector<TensorRef>& unlisted_state() const { return unlisted_state_; }

  /// Throws InputError if the model has written to a parameter or a constant.
  void check_unchanged() const;
  /// Sets the working copy to the run's state. Call it before each forward pass.
  void reset_buffers();
  /// Writes `share` of what the pass changed to the statistics' part of `gradient`, and the new
  /// `counters` unless that is empty. A change that is not finite is left out, and raises
  /// `dropped`.
  void write_changes(double share, std::span<float> gradient, std::span<int64_t> counters,
                     uint64_t* dropped);

 private:
  /// Where the run's state keeps a tensor, by its identity.
  using Homes = std::map<const void*, void*>;

  struct Watched {
    std::string name;
    at::Tensor tensor;
    int64_t version;
  };

  Homes place_tensors(const std::vector<NetworkTensor>& distinct,
                      const std::vector<Range>& statistics);
  void list_tensors(const std::vector<NetworkTensor>& tensors, const Homes& homes);

  Device& device_;
  FlatLayout layout_;
  Sharding sharding_{0, 1};
  Buffer<float> weights_;
  Buffer<int64_t> counters_;
  Buffer<float> working_statistics_;
  Buffer<int64_t> working_counters_;
  /// Each statistic's place among all of them, and a flag for each.
  Buffer<Range> statistics_;
  Buffer<uint64_t> not_finite_;
  std::vector<at::Tensor> trained_;
  std::vector<Watched> watched_;
  /// What the lists point to outside the flat buffers.
  std::vector<at::Tensor> kept_;
  std::vector<TensorRef> state_dict_;
  std::vector<TensorRef> unlisted_state_;
};

}  // namespace stint
