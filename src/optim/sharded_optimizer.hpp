#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/stateful.hpp"
#include "device/uploader.hpp"
#include "io/safetensors.hpp"
#include "optim/tensor_norms.hpp"
#include "optim/update_rule.hpp"

namespace stint {

/// One update. The vectors are flat, and all that it points to is on the device.
struct UpdateRequest {
  double lr;
  /// Only this rank's shard is read, and may be overwritten.
  std::span<float> gradient;
  std::span<float> weights;
  /// If this is not 0 when the device gets there, nothing changes.
  const uint64_t* skip;
  /// With clipping, this receives the norm of the unclipped gradient.
  double* gradient_norm = nullptr;
  double loss_scale = 1;
  const kernels::StepFactors* factors = nullptr;
  /// On the host. If set, these take the place of `lr` and the config.
  const ParameterGroups* groups = nullptr;
};

/// Updates one shard of the flat weights, and holds optimizer state for that shard only. As a
/// Stateful it saves each parameter's count of updates.
class ShardedOptimizer final : public Stateful {
 public:
  ShardedOptimizer(Device& device, const OptimizerConfig& config, FlatLayout layout,
                   const std::vector<Range>& shard, MergeWords merge);

  /// Collective for LAMB and for clipping. A parameter that is not `used` is left alone, and the
  /// statistics get their change. It does not wait for the device.
  void update(const UpdateRequest& request, const std::vector<bool>& used);
  /// Call it once the update is known not to have been skipped.
  void count_update(const std::vector<bool>& used);
  bool clips() const { return config_.clip_grad_norm.has_value(); }

  /// This rank's state, as flat pieces named `PARAMETER:SLOT:FIRST_ELEMENT`. The names say nothing
  /// of ranks or of the flat layout, so any rank count can load them.
  std::vector<TensorRef> pieces() const;
  /// Fills this rank's state from the pieces in `files`. Throws if a part is in none of them,
  /// unless `may_lack`; then that part stays zero.
  void load_pieces(FileSystem& file_system, const std::vector<Path>& files, bool may_lack);
  /// Floats of state per parameter.
  int64_t slot_count() const { return std::ssize(slots_); }

  Json save() const override;
  void restore(const Json& state) override;

 private:
  /// A part's state in one slot.
  struct Piece {
    /// `PARAMETER:SLOT:`, with which its name starts.
    std::string prefix;
    /// Counted from the parameter's start.
    Range elements;
    Range own;
  };

  std::vector<Piece> pieces_of(size_t slot) const;
  const kernels::TensorStep* send_steps(const UpdateRequest& request,
                                        const std::vector<bool>& used);

  Device& device_;
  OptimizerConfig config_;
  FlatLayout layout_;
  /// What this rank owns of the parameters.
  std::vector<kernels::OwnedRange> parts_;
  /// The same and its statistics, cut into the items of a kernel.
  Buffer<kernels::OwnedRange> ranges_;
  std::optional<TensorNorms> norms_;
  Buffer<float> clipped_scale_;
  std::vector<std::string> slot_names_;
  std::vector<Buffer<float>> slots_;
  std::vector<int64_t> updates_;
  /// By parameter, then one for the statistics.
  std::vector<kernels::TensorStep> steps_;
  Uploader uploader_;
};

}  // namespace stint
