#include "stint/model/loss.hpp"

#include <ATen/ATen.h>

namespace stint {

std::vector<std::string> loss_names() { return {"cross-entropy", "bce", "mse", "l1", "huber"}; }

TargetKind target_kind_of(const LossConfig& loss) {
  return loss.name == "cross-entropy" ? TargetKind::kClass : TargetKind::kReal;
}

std::vector<std::string> metrics_of(const LossConfig& loss) {
  if (loss.name == "cross-entropy") return {"accuracy", "top5"};
  if (loss.name == "bce") return {"accuracy"};
  return {"mae", "rank_top1", "rank_top5"};
}

at::Tensor transform_targets(const LossConfig& config, const at::Tensor& targets) {
  return config.target_transform == "signed-log" ? targets.abs().log1p_().copysign_(targets)
                                                 : targets;
}

at::Tensor mean_loss(const LossConfig& config, const at::Tensor& outputs,
                     const at::Tensor& targets) {
  constexpr int64_t kNoLabel = -100;
  if (config.name == "cross-entropy") {
    // A GPU would add up a loss per pixel in no fixed order.
    const bool per_pixel = outputs.dim() > 2;
    const at::Tensor loss = at::cross_entropy_loss(
        outputs, targets, {}, per_pixel ? at::Reduction::None : at::Reduction::Mean, kNoLabel,
        config.label_smoothing);
    return per_pixel ? loss.mean() : loss;
  }
  if (config.name == "bce") return at::binary_cross_entropy_with_logits(outputs, targets);
  if (config.name == "l1") return at::l1_loss(outputs, targets);
  if (config.name == "huber")
    return at::huber_loss(outputs, targets, at::Reduction::Mean, config.huber_delta);
  return at::mse_loss(outputs, targets);
}

}  // namespace stint
