#include "optim/update_rule.hpp"

#include <cmath>

namespace stint {

OptimizerConfig with_defaults(OptimizerConfig config) {
  config.weight_decay = config.weight_decay.value_or(config.name == "adamw" ? 0.01 : 0);
  config.eps = config.eps.value_or(config.name == "lamb" ? 1e-6 : 1e-8);
  return config;
}

std::vector<std::string> optimizer_names() { return {"adam", "adamw", "lamb", "sgd"}; }

std::vector<std::string> slot_names(const OptimizerConfig& config) {
  if (config.name != "sgd") return {"exp_avg", "exp_avg_sq"};
  if (config.momentum != 0) return {"momentum_buffer"};
  return {};
}

kernels::TensorStep tensor_step(const OptimizerConfig& config, double lr, int64_t updates,
                                double weight_decay) {
  using Rule = kernels::TensorStep::Rule;
  if (config.name == "sgd") {
    return {.rule = config.momentum == 0 ? Rule::kSgd : Rule::kMomentum,
            .sgd = {.lr = static_cast<float>(lr),
                    .momentum = static_cast<float>(config.momentum),
                    .weight_decay = static_cast<float>(weight_decay)}};
  }
  const auto [beta1, beta2] = config.betas;
  const Moments moments{.gradient_scale = 1,
                        .beta1_complement = static_cast<float>(1 - beta1),
                        .beta2 = static_cast<float>(beta2),
                        .beta2_complement = static_cast<float>(1 - beta2),
                        .eps = static_cast<float>(config.eps.value_or(0))};
  // You et al. (2019), with no bias correction.
  if (config.name == "lamb")
    return {.rule = Rule::kLamb, .lamb = {moments, static_cast<float>(weight_decay)}};

  // AdamW's decay shrinks the weights instead of joining the gradient.
  const bool decoupled = config.name == "adamw";
  const auto t = static_cast<double>(updates);
  return {
      .rule = Rule::kAdam,
      .adam = {.moments = moments,
               .step_size = static_cast<float>(lr / (1 - std::pow(beta1, t))),
               .inverse_root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, t))),
               .weight_decay = static_cast<float>(decoupled ? 0 : weight_decay),
               .weight_scale = static_cast<float>(decoupled ? 1 - (lr * weight_decay) : 1)}};
}

}  // namespace stint
