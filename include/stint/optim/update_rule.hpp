#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace stint {

struct OptimizerConfig {
  std::string name = "adam";
  /// These two have another default for each optimizer.
  std::optional<double> weight_decay = std::nullopt;
  std::optional<double> eps = std::nullopt;
  /// Spares the parameters that have one axis: biases, and the scales of norms.
  bool no_bias_decay = false;
  double momentum = 0;
  std::array<double, 2> betas{0.9, 0.999};
  std::optional<double> clip_grad_norm = std::nullopt;
};

OptimizerConfig with_defaults(OptimizerConfig config);

/// A stretch of one parameter, with the matching stretches of its gradient and optimizer state.
struct UpdateSlice {
  std::span<float> gradient;
  std::span<float> weight;
  /// In the order of `UpdateRule::slots`.
  std::vector<std::span<float>> slots;
  /// This parameter's updates, counting this one.
  int64_t updates;
  /// What the gradient is to be multiplied by first, for clipping and the loss scale.
  double gradient_scale;
  double weight_decay;
};

/// The arithmetic of one optimizer, equal to `torch.optim`'s.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// PyTorch's names for the state that it keeps per element.
  virtual std::vector<std::string> slots() const = 0;
  virtual void apply(double lr, const UpdateSlice& slice) const = 0;

  /// If so, `apply` leaves the weights alone and puts a direction in the gradient's place. `finish`
  /// then gets the norms of the whole parameter and of its direction.
  virtual bool needs_norms() const { return false; }
  virtual void finish(double /*lr*/, const UpdateSlice& /*slice*/, double /*weight_norm*/,
                      double /*direction_norm*/) const {}
};

std::vector<std::string> optimizer_names();
std::unique_ptr<UpdateRule> make_update_rule(const OptimizerConfig& config);

}  // namespace stint
