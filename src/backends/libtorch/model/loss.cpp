#include "backends/libtorch/model/loss.hpp"

#include <ATen/ATen.h>

#include "base/named.hpp"
#include "stint/model/registry.hpp"

namespace stint {
namespace {

using Outcome = const at::Tensor&;

using Loss = std::function<at::Tensor(const LossConfig&, Outcome outputs, Outcome targets)>;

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

/// The arithmetic of each of `objectives` that the model does not compute itself.
Named<Loss>& losses() {
  static Named<Loss> registered = [] {
    Named<Loss> all;
    all.add("cross-entropy", cross_entropy);
    all.add("bce",
            [](auto&, Outcome x, Outcome y) { return at::binary_cross_entropy_with_logits(x, y); });
    all.add("mse", [](auto&, Outcome x, Outcome y) { return at::mse_loss(x, y); });
    all.add("l1", [](auto&, Outcome x, Outcome y) { return at::l1_loss(x, y); });
    all.add("huber", [](const LossConfig& config, Outcome x, Outcome y) {
      return at::huber_loss(x, y, at::Reduction::Mean, config.huber_delta);
    });
    return all;
  }();
  return registered;
}

}  // namespace

void register_loss(const std::string& name, LossTargets targets, LossFunction loss) {
  objectives().add(name, targets == LossTargets::kClasses ? Objective::classification()
                                                          : Objective::regression());
  losses().add(name, [loss = std::move(loss)](auto&, Outcome x, Outcome y) { return loss(x, y); });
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
  if (const Loss* loss = losses().find(config.name)) return (*loss)(config, outputs, targets);
  throw InputError("libtorch's back end has no arithmetic for --loss " + config.name);
}

}  // namespace stint
