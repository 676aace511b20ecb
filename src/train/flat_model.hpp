#pragma once

#include "comm/sharding.hpp"
#include "io/safetensors.hpp"
#include "objective/tally.hpp"
#include "train/backend.hpp"

namespace stint {

/// A model's state on the device, and the back end that computes on it. The trained parameters and
/// the running statistics lie in one flat buffer, and integer buffers in another. Frozen parameters
/// and constants are in neither, so they are never exchanged.
///
/// The back end gets a working copy of the buffers. So a lane changes none of the run's state, and
/// may run while a checkpoint is being copied out.
class FlatModel {
 public:
  /// `ranks` only decides the sharding.
  FlatModel(const BackendRequest& request, int ranks);

  const Backend& backend() const { return *backend_; }
  const FlatLayout& layout() const { return layout_; }
  const Sharding& sharding() const { return sharding_; }
  /// Of `sharding().padded_size()` elements.
  std::span<float> weights() const { return weights_.span(); }
  /// The model's integer buffers, end to end.
  std::span<int64_t> counters() const { return counters_.span(); }
  /// The same memory and the frozen parameters, under PyTorch's names.
  const std::vector<TensorRef>& state_dict() const { return state_dict_; }
  /// Buffers that change, but that PyTorch leaves out of a `state_dict`.
  const std::vector<TensorRef>& unlisted_state() const { return unlisted_state_; }
  /// The name of the last module that has parameters.
  std::string head() const;

  /// Throws InputError, naming the row, for an input or a target that the model or loss cannot
  /// take.
  void check(const Batch& batch) const;
  /// `share` is the lane's part of the step's samples. `output` gets that share of the gradient of
  /// the scaled loss, and of the change in the statistics. Unless it is empty, `counters` gets the
  /// new integer buffers. With synced norms it is collective.
  void train(const DeviceBatch& batch, const LaneContext& lane, double share, double loss_scale,
             const GradientOutput& output, std::span<int64_t> counters);
  void evaluate(const DeviceBatch& batch, uint64_t key, ScorePlace into) {
    reset().forward(batch, {key, /*training=*/false, into});
  }
  std::vector<Prediction> predict(const DeviceBatch& batch, uint64_t key) {
    return reset().predict(batch, key);
  }
  void join_collectives(Transport& synced_norms) { reset().join_collectives(synced_norms); }
  /// Runs it as for training, and if asked as for validation, and waits for the device.
  void dry_run(const DeviceBatch& batch, bool validates);
  Tally tally_of(const kernels::Score& score) const {
    return Tally::of(score, objective_of(loss_));
  }

 private:
  /// Returns each tensor's offset in the buffer of its kind.
  std::vector<int64_t> lay_out(int ranks, std::optional<int64_t> bucket_bytes);
  void bind(const std::vector<int64_t>& offsets);
  /// Sets the working copy to the run's state, for a forward pass.
  Backend& reset();

  Device& device_;
  Schema schema_;
  LossConfig loss_;
  FlatLayout layout_;
  Sharding sharding_{0, 1};
  Buffer<float> weights_;
  Buffer<int64_t> counters_;
  Buffer<float> working_statistics_;
  Buffer<int64_t> working_counters_;
  /// Each statistic's place among all of them, and a flag for each.
  Buffer<Range> statistics_;
  Buffer<uint64_t> not_finite_;
  std::vector<TensorRef> state_dict_;
  std::vector<TensorRef> unlisted_state_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace stint
