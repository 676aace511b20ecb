#pragma once

#include <cstdint>

#include "base/stateful.hpp"

namespace stint {

/// What the loss is multiplied by so that fp16 gradients do not underflow. It follows the rule and
/// the defaults of PyTorch's GradScaler, but stays between 1 and 2^24. If it is not dynamic, it
/// is 1.
class LossScale final : public Stateful {
 public:
  explicit LossScale(bool dynamic) : dynamic_(dynamic), value_(dynamic ? 65536 : 1) {}

  bool is_dynamic() const { return dynamic_; }
  double value() const { return value_; }
  /// Whether a smaller scale is left to try, so that an overflow is no sign of divergence.
  bool can_shrink() const { return value_ > 1; }

  /// Adjusts the scale after a step, by whether its gradient was finite.
  void follow(bool finite);

  Json save() const override;
  void restore(const Json& state) override;

 private:
  bool dynamic_;
  double value_;
  int64_t finite_steps_ = 0;
};

}  // namespace stint
