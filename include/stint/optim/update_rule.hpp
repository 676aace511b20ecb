#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace stint {

struct OptimizerConfig {
  std::string name = "adam";
  double weight_decay = 0;
  double momentum = 0;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
};

/// A stretch of one parameter, with the matching stretches of its gradient and optimizer state.
struct UpdateSlice {
  std::span<const float> gradient;
  std::span<float> weight;
  /// In the order of `UpdateRule::slots`.
  std::vector<std::span<float>> slots;
  /// This parameter's updates, counting this one.
  int64_t updates;
};

/// The arithmetic of one optimizer, equal to `torch.optim`'s.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// PyTorch's names for the state that it keeps per element.
  virtual std::vector<std::string> slots() const = 0;
  virtual void apply(double lr, const UpdateSlice& slice) const = 0;
};

std::vector<std::string> optimizer_names();
std::unique_ptr<UpdateRule> make_update_rule(const OptimizerConfig& config);

}  // namespace stint
