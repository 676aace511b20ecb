#pragma once

#include "comm/sharding.hpp"
#include "io/safetensors.hpp"
#include "train/backend.hpp"
#include "train/frozen_weights.hpp"

namespace stint {

inline constexpr const char* kModelFile = "model.safetensors";
inline constexpr const char* kAverageFile = "ema.safetensors";
inline constexpr const char* kBuffersFile = "buffers.safetensors";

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
  Hooks* hooks() const { return backend_->hooks(); }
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
  /// Under `--ema`, the rank that saves keeps an average of the weights. It is empty elsewhere.
  void keep_average() { average_ = device_.buffer<float>(weights_.size()); }
  std::span<float> average() const { return average_.span(); }

  /// Its files of a checkpoint.
  std::vector<Payload> files();
  void load_average(const Path& file);

  /// Shows `work` the run's buffers in the working copy, and keeps what it changes in them.
  void with_buffers(const std::function<void()>& work);

  /// The name of the last module that has parameters.
  std::string head() const;

  /// Throws InputError, naming the row, for an input or a target that the model or loss cannot
  /// take.
  void check(const Batch& batch) const;
  /// Fills its tensors from a file. See `load_weights`.
  int64_t load(const Path& file, const std::vector<std::string>& skipped = {},
               bool is_checkpoint = false);
  /// Also the buffers that are not in a `state_dict`.
  void load_checkpoint(const Path& directory);

  /// `output` gets the lane's gradient and its change of the statistics, each times its factor.
  /// Unless it is empty, `counters` gets the new integer buffers. With synced norms it is
  /// collective.
  void train(const DeviceBatch& batch, const LaneContext& lane, kernels::StepFactors factors,
             const GradientOutput& output, std::span<int64_t> counters);

  void evaluate(const DeviceBatch& batch, uint64_t key, ScorePlace into) {
    reset().forward(batch, {key, /*training=*/false, into});
  }
  std::vector<Prediction> predict(const DeviceBatch& batch, uint64_t key) {
    return reset().predict(batch, key);
  }
  void join_collectives(Transport& synced_norms) { reset().join_collectives(synced_norms); }
  /// Examines the model and runs it on the first samples of the data, in each way that it will be
  /// used. Throws InputError for one that cannot work, or whose result no resume could repeat.
  Trial try_out(const Dataset& dataset);

  /// The size of the table of `ScorePlace::classes`.
  int64_t counted_classes() const {
    return config_.reports(Metric::Needs::kClassCounts) ? backend_->counted_classes() : 0;
  }

 private:
  /// Returns each tensor's offset in the buffer of its kind.
  std::vector<int64_t> lay_out(int ranks, std::optional<int64_t> bucket_bytes);
  void bind(const std::vector<int64_t>& offsets);
  /// Sets the working copy to the run's state, for a forward pass.
  Backend& reset();
  void run_in_each_mode(const DeviceBatch& batch);
  /// The `state_dict` with the average in place of the weights.
  std::vector<TensorRef> average_dict() const;

  Device& device_;
  Schema schema_;
  TrainConfig config_;
  Use use_;
  bool validates_;
  FrozenWeights frozen_;
  FlatLayout layout_;
  Sharding sharding_{0, 1};
  Buffer<float> weights_;
  Buffer<float> average_;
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
