#include <fmt/format.h>

#include "objective/objective.hpp"

namespace stint {

Named<Objective>& objectives() {
  static Named<Objective> registered = [] {
    using enum Objective::Counts;
    Named<Objective> all;
    all.add("cross-entropy", Objective::classification({"label-smoothing"}));
    all.add("bce", {TargetKind::kReal, kRightSides, {"accuracy"}, {}, {{0, 1}}});
    all.add("mse", Objective::regression());
    all.add("l1", Objective::regression());
    all.add("huber", Objective::regression({"huber-delta"}));
    all.add("model", {TargetKind::kForModel, kNothing});
    return all;
  }();
  return registered;
}

Objective Objective::classification(std::vector<std::string> flags) {
  return {TargetKind::kClass, Counts::kLabelPlaces, {"accuracy", "top5"}, std::move(flags)};
}

Objective Objective::regression(std::vector<std::string> flags) {
  flags.emplace_back("target-transform");
  return {TargetKind::kReal, Counts::kErrors, {"mae", "rank_top1", "rank_top5"}, std::move(flags)};
}

const Objective& objective_of(const LossConfig& loss) {
  if (const Objective* objective = objectives().find(loss.name)) return *objective;
  throw InputError("there is no loss " + loss.name);
}

void check_targets(const LossConfig& loss, const Schema& schema, const Batch& batch) {
  const auto& range = objective_of(loss).range;
  if (!range) return;
  const auto [least, most] = *range;
  const int64_t per_sample = element_count(schema.target().shape);
  const auto* targets = reinterpret_cast<const float*>(batch.fields.back().data());
  for (int64_t i = 0; i < batch.samples * per_sample; ++i) {
    // A resize may round a little past the upper end.
    if (targets[i] >= least && targets[i] <= most + 1e-4F) continue;
    throw InputError(fmt::format("row {} has the target {}, but --loss {} takes {} to {}",
                                 batch.rows[i / per_sample], targets[i], loss.name, least, most));
  }
}

}  // namespace stint
