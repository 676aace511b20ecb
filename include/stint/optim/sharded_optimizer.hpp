#pragma once

#include <memory>
#include <span>
#include <vector>

#include "stint/base/stateful.hpp"
#include "stint/device/buffer.hpp"
#include "stint/io/safetensors.hpp"
#include "stint/optim/tensor_norms.hpp"
#include "stint/optim/update_rule.hpp"

namespace stint {

/// Updates one shard of the flat weights, and holds optimizer state for that shard only. As a
/// Stateful it saves each parameter's count of updates.
class ShardedOptimizer final : public Stateful {
 public:
  ShardedOptimizer(const OptimizerConfig& config, FlatLayout layout, Range shard, MergeBits merge);

  /// Collective for LAMB and for clipping. `gradient` and `weights` are this rank's shards, and the
  /// gradient may be overwritten. A parameter that is not `used` is left alone, and the statistics
  /// get their change. If it clips, it returns the gradient's norm before that.
  std::optional<double> update(double lr, std::span<float> gradient, std::span<float> weights,
                               const std::vector<bool>& used, double loss_scale = 1);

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
  /// The part of a parameter that lies in the shard, counted from the parameter's start.
  Range own_part(const Segment& segment) const;
  template <typename T>
  std::span<T> view(std::span<T> shard, const Segment& segment, Range part) const {
    return shard.subspan(segment.elements.begin + part.begin - shard_.begin, part.size());
  }

  OptimizerConfig config_;
  std::unique_ptr<UpdateRule> rule_;
  FlatLayout layout_;
  Range shard_;
  TensorNorms norms_;
  std::vector<std::string> slot_names_;
  std::vector<Buffer<float>> slots_;
  std::vector<int64_t> updates_;
};

}  // namespace stint
