#include "stint/optim/update_rule.hpp"

#include <cmath>

#include "stint/base/error.hpp"
#include "stint/device/kernels.hpp"

namespace stint {
namespace {

class Adam final : public UpdateRule {
 public:
  explicit Adam(OptimizerConfig config) : config_(std::move(config)) {}

  std::vector<std::string> slots() const override { return {"exp_avg", "exp_avg_sq"}; }

  void apply(double lr, const UpdateSlice& slice) const override {
    const auto [beta1, beta2] = config_.betas;
    const auto t = static_cast<double>(slice.updates);
    const AdamStep step{
        .step_size = static_cast<float>(lr / (1 - std::pow(beta1, t))),
        .beta1_complement = static_cast<float>(1 - beta1),
        .beta2 = static_cast<float>(beta2),
        .beta2_complement = static_cast<float>(1 - beta2),
        .inverse_root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, t))),
        .eps = static_cast<float>(config_.eps),
        .weight_decay = static_cast<float>(config_.weight_decay)};
    kernels::adam(step, slice.gradient, slice.weight, slice.slots[0], slice.slots[1]);
  }

 private:
  OptimizerConfig config_;
};

class Sgd final : public UpdateRule {
 public:
  explicit Sgd(OptimizerConfig config) : config_(std::move(config)) {}

  std::vector<std::string> slots() const override {
    if (config_.momentum == 0) return {};
    return {"momentum_buffer"};
  }

  void apply(double lr, const UpdateSlice& slice) const override {
    const SgdStep step{.lr = static_cast<float>(lr),
                       .momentum = static_cast<float>(config_.momentum),
                       .weight_decay = static_cast<float>(config_.weight_decay)};
    if (slice.slots.empty()) return kernels::sgd(step, slice.gradient, slice.weight);
    kernels::momentum(step, slice.gradient, slice.weight, slice.slots[0]);
  }

 private:
  OptimizerConfig config_;
};

}  // namespace

std::vector<std::string> optimizer_names() { return {"adam", "sgd"}; }

std::unique_ptr<UpdateRule> make_update_rule(const OptimizerConfig& config) {
  if (config.name == "adam") return std::make_unique<Adam>(config);
  if (config.name == "sgd") return std::make_unique<Sgd>(config);
  throw InputError("unknown optimizer " + config.name);
}

}  // namespace stint
