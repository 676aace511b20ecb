#include "stint/optim/update_rule.hpp"

#include <cmath>

#include "stint/base/error.hpp"
#include "stint/device/kernels.hpp"

namespace stint {
namespace {

Moments moments_of(const OptimizerConfig& config, const UpdateSlice& slice) {
  return {.gradient_scale = static_cast<float>(slice.gradient_scale),
          .beta1_complement = static_cast<float>(1 - config.betas[0]),
          .beta2 = static_cast<float>(config.betas[1]),
          .beta2_complement = static_cast<float>(1 - config.betas[1]),
          .eps = static_cast<float>(config.eps.value_or(0))};
}

/// Also AdamW, whose decay shrinks the weights instead of joining the gradient.
class Adam final : public UpdateRule {
 public:
  explicit Adam(OptimizerConfig config) : config_(std::move(config)) {}

  std::vector<std::string> slots() const override { return {"exp_avg", "exp_avg_sq"}; }

  void apply(double lr, const UpdateSlice& slice) const override {
    const auto [beta1, beta2] = config_.betas;
    const auto t = static_cast<double>(slice.updates);
    const bool decoupled = config_.name == "adamw";
    const AdamStep step{
        .moments = moments_of(config_, slice),
        .step_size = static_cast<float>(lr / (1 - std::pow(beta1, t))),
        .inverse_root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, t))),
        .weight_decay = static_cast<float>(decoupled ? 0 : slice.weight_decay),
        .weight_scale = static_cast<float>(decoupled ? 1 - (lr * slice.weight_decay) : 1)};
    kernels::adam(step, slice.gradient, slice.weight, slice.slots[0], slice.slots[1]);
  }

 private:
  OptimizerConfig config_;
};

/// You et al. (2019), with no bias correction.
class Lamb final : public UpdateRule {
 public:
  explicit Lamb(OptimizerConfig config) : config_(std::move(config)) {}

  std::vector<std::string> slots() const override { return {"exp_avg", "exp_avg_sq"}; }

  void apply(double /*lr*/, const UpdateSlice& slice) const override {
    kernels::lamb({moments_of(config_, slice), static_cast<float>(slice.weight_decay)},
                  slice.gradient, slice.weight, slice.slots[0], slice.slots[1]);
  }

  bool needs_norms() const override { return true; }

  void finish(double lr, const UpdateSlice& slice, double weight_norm,
              double direction_norm) const override {
    constexpr double kLargestNorm = 10;
    const double trust = weight_norm == 0 || direction_norm == 0
                             ? 1
                             : std::min(weight_norm, kLargestNorm) / direction_norm;
    kernels::sgd({.lr = static_cast<float>(lr * trust)}, slice.gradient, slice.weight);
  }

 private:
  OptimizerConfig config_;
};

class Sgd final : public UpdateRule {
 public:
  explicit Sgd(double momentum) : momentum_(momentum) {}

  std::vector<std::string> slots() const override {
    if (momentum_ == 0) return {};
    return {"momentum_buffer"};
  }

  void apply(double lr, const UpdateSlice& slice) const override {
    const SgdStep step{.lr = static_cast<float>(lr),
                       .momentum = static_cast<float>(momentum_),
                       .weight_decay = static_cast<float>(slice.weight_decay),
                       .gradient_scale = static_cast<float>(slice.gradient_scale)};
    if (slice.slots.empty()) return kernels::sgd(step, slice.gradient, slice.weight);
    kernels::momentum(step, slice.gradient, slice.weight, slice.slots[0]);
  }

 private:
  double momentum_;
};

}  // namespace

OptimizerConfig with_defaults(OptimizerConfig config) {
  config.weight_decay = config.weight_decay.value_or(config.name == "adamw" ? 0.01 : 0);
  config.eps = config.eps.value_or(config.name == "lamb" ? 1e-6 : 1e-8);
  return config;
}

std::vector<std::string> optimizer_names() { return {"adam", "adamw", "lamb", "sgd"}; }

std::unique_ptr<UpdateRule> make_update_rule(const OptimizerConfig& config) {
  if (config.name == "adam" || config.name == "adamw") return std::make_unique<Adam>(config);
  if (config.name == "lamb") return std::make_unique<Lamb>(config);
  if (config.name == "sgd") return std::make_unique<Sgd>(config.momentum);
  throw InputError("unknown optimizer " + config.name);
}

}  // namespace stint
