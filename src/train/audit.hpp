#pragma once

#include <optional>

#include "metrics/launch_history.hpp"
#include "optim/tensor_norms.hpp"
#include "train/run_state.hpp"

namespace stint {

/// Checks that a resumed launch computes what the last one did. After each save, the first lane of
/// the next step leaves a digest of its loss and gradient in `metrics.jsonl`, and a resume computes
/// that lane again anyway. Steps that a kill has lost are also compared with their logged losses.
/// It acts on rank 0 only.
class Audit {
 public:
  /// `earlier` is empty unless the launch goes on unchanged.
  Audit(bool is_root, const TrainConfig& config, RunState& state, LaunchHistory earlier);

  bool is_on() const { return norms_.has_value(); }

  /// Call it once the coming step's first lane has been given to the device. It waits for that.
  void see_lane(std::span<const float> gradient, const kernels::Score* score);

  /// Of the step that was just made.
  void see_loss(double loss);

 private:
  void report(int64_t step, bool is_equal);

  RunState& state_;
  LaunchHistory earlier_;
  int64_t first_step_;
  std::optional<TensorNorms> norms_;
  /// Of all that has been compared.
  std::optional<bool> is_equal_;
};

}  // namespace stint
