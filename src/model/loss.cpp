#include "stint/model/loss.hpp"

#include <ATen/ATen.h>

#include "stint/base/named.hpp"
#include "stint/model/registry.hpp"

namespace stint {
namespace {

using Outcome = const at::Tensor&;

struct Loss {
  TargetKind kind;
  std::function<at::Tensor(const LossConfig&, Outcome outputs, Outcome targets)> mean;
};

at::Tensor cross_entropy(const LossConfig& config, Outcome outputs, Outcome targets) {
  constexpr int64_t kNoLabel = -100;
  // A GPU would add up a loss per pixel in no fixed order.
  const bool per_pixel = outputs.dim() > 2;
  const at::Tensor rows = as_label_rows(outputs);
  const at::Tensor loss = at::cross_entropy_loss(
      rows.defined() ? rows : outputs, rows.defined() ? targets.flatten() : targets, {},
      per_pixel ? at::Reduction::None : at::Reduction::Mean, kNoLabel, config.label_smoothing);
  return per_pixel ? loss.mean() : loss;
}

Named<Loss>& losses() {
  static Named<Loss> registered = [] {
    using enum TargetKind;
    Named<Loss> all;
    all.add("cross-entropy", {kClass, cross_entropy});
    all.add("bce", {kReal, [](auto&, Outcome x, Outcome y) {
                      return at::binary_cross_entropy_with_logits(x, y);
                    }});
    all.add("mse", {kReal, [](auto&, Outcome x, Outcome y) { return at::mse_loss(x, y); }});
    all.add("l1", {kReal, [](auto&, Outcome x, Outcome y) { return at::l1_loss(x, y); }});
    all.add("huber", {kReal, [](const LossConfig& config, Outcome x, Outcome y) {
                        return at::huber_loss(x, y, at::Reduction::Mean, config.huber_delta);
                      }});
    all.add(std::string(kOwnLoss), {kForModel, nullptr});
    return all;
  }();
  return registered;
}

const Loss& loss_of(const LossConfig& config) {
  if (const Loss* loss = losses().find(config.name)) return *loss;
  throw InputError("there is no loss " + config.name);
}

}  // namespace

void register_loss(const std::string& name, LossTargets targets, LossFunction loss) {
  losses().add(name,
               {targets == LossTargets::kClasses ? TargetKind::kClass : TargetKind::kReal,
                [loss = std::move(loss)](auto&, Outcome x, Outcome y) { return loss(x, y); }});
}

std::vector<std::string> loss_names() { return losses().names(); }

TargetKind target_kind_of(const LossConfig& loss) { return loss_of(loss).kind; }

std::vector<std::string> metrics_of(const LossConfig& loss) {
  if (loss.name == kOwnLoss) return {};
  if (target_kind_of(loss) == TargetKind::kClass) return {"accuracy", "top5"};
  if (loss.name == "bce") return {"accuracy"};
  return {"mae", "rank_top1", "rank_top5"};
}

at::Tensor transform_targets(const LossConfig& config, const at::Tensor& targets) {
  return config.target_transform == "signed-log" ? targets.abs().log1p_().copysign_(targets)
                                                 : targets;
}

at::Tensor as_label_rows(const at::Tensor& outputs) {
  // With fewer, a row is too short for the vector units.
  constexpr int64_t kManyClasses = 16;
  if (outputs.dim() < 3 || outputs.stride(1) != 1 || outputs.size(1) < kManyClasses) return {};
  return outputs.movedim(1, -1).flatten(0, -2);
}

at::Tensor mean_loss(const LossConfig& config, const at::Tensor& outputs,
                     const at::Tensor& targets) {
  return loss_of(config).mean(config, outputs, targets);
}

}  // namespace stint
