#include "backends/libtorch/model/loss.hpp"

#include <ATen/ATen.h>

#include "base/named.hpp"
#include "stint/model/registry.hpp"

namespace stint {
namespace {

using Loss = std::function<at::Tensor(const LossConfig&, const LossInputs&)>;

at::Tensor cross_entropy(const LossConfig& config, const LossInputs& batch) {
  // A GPU would add up a loss per pixel in no fixed order.
  const bool per_pixel = batch.outputs.dim() > 2;
  const at::Tensor rows = as_label_rows(batch.outputs);
  const at::Tensor loss = at::cross_entropy_loss(
      rows.defined() ? rows : batch.outputs,
      rows.defined() ? batch.targets.flatten() : batch.targets, batch.class_weights,
      per_pixel ? at::Reduction::None : at::Reduction::Sum, batch.ignored_label,
      config.label_smoothing);
  return per_pixel ? loss.mean() : loss / batch.targets.numel();
}

/// Takes a function of the settings, the outputs, the targets and a reduction.
template <typename Function>
Loss on_reals(Function function) {
  return [=](const LossConfig& config, const LossInputs& batch) {
    if (!batch.may_lack_targets)
      return function(config, batch.outputs, batch.targets, at::Reduction::Mean);
    const at::Tensor missing = batch.targets.isnan();
    const at::Tensor each = function(config, batch.outputs.masked_fill(missing, 0),
                                     batch.targets.masked_fill(missing, 0), at::Reduction::None);
    return each.masked_fill(missing, 0).mean();
  };
}

/// The arithmetic of each of `objectives` that the model does not compute itself.
Named<Loss>& losses() {
  static Named<Loss> registered = [] {
    using Values = const at::Tensor&;
    Named<Loss> all;
    all.add("cross-entropy", cross_entropy);
    all.add("bce", on_reals([](auto&, Values x, Values y, int64_t reduction) {
              return at::binary_cross_entropy_with_logits(x, y, {}, {}, reduction);
            }));
    all.add("mse", on_reals([](auto&, Values x, Values y, int64_t reduction) {
              return at::mse_loss(x, y, reduction);
            }));
    all.add("l1", on_reals([](auto&, Values x, Values y, int64_t reduction) {
              return at::l1_loss(x, y, reduction);
            }));
    all.add("huber", on_reals([](const LossConfig& config, Values x, Values y, int64_t reduction) {
              return at::huber_loss(x, y, reduction, config.huber_delta);
            }));
    return all;
  }();
  return registered;
}

}  // namespace

void register_loss(const std::string& name, LossTargets targets, LossFunction loss) {
  objectives().add(name, targets == LossTargets::kClasses ? Objective::classification()
                                                          : Objective::regression());
  losses().add(name, [loss = std::move(loss)](auto&, const LossInputs& batch) {
    return loss(batch.outputs, batch.targets);
  });
}

at::Tensor transform_targets(const LossConfig& config, const at::Tensor& targets) {
  return config.target_transform == "signed-log" ? targets.abs().log1p_().copysign_(targets)
                                                 : targets;
}

at::Tensor untransform_targets(const LossConfig& config, const at::Tensor& values) {
  return config.target_transform == "signed-log" ? values.abs().expm1_().copysign_(values) : values;
}

at::Tensor as_label_rows(const at::Tensor& outputs) {
  // With fewer, a row is too short for the vector units.
  constexpr int64_t kManyClasses = 16;
  if (outputs.dim() < 3 || outputs.stride(1) != 1 || outputs.size(1) < kManyClasses) return {};
  return outputs.movedim(1, -1).flatten(0, -2);
}

at::Tensor summed_loss(const LossConfig& config, const LossInputs& batch) {
  if (const Loss* loss = losses().find(config.name)) return (*loss)(config, batch);
  throw InputError("libtorch's back end has no arithmetic for --loss " + config.name);
}

}  // namespace stint
