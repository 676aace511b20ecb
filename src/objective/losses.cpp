#include <fmt/format.h>

#include <cmath>

#include "objective/objective.hpp"

namespace stint {

Named<Objective>& objectives() {
  static Named<Objective> registered = [] {
    Named<Objective> all;
    all.add("cross-entropy",
            Objective::classification({"label-smoothing", "class-weights", "ignore-label"}));
    all.add("bce", {TargetKind::kReal,
                    {"accuracy", "f1", "precision", "recall", "iou"},
                    {"ignore-label"},
                    {{0, 1}}});
    all.add("mse", Objective::regression({"ignore-label"}));
    all.add("l1", Objective::regression({"ignore-label"}));
    all.add("huber", Objective::regression({"huber-delta", "ignore-label"}));
    all.add("model",
            {TargetKind::kForModel,
             {"accuracy", "top5", "f1", "precision", "recall", "iou", "perplexity", "mae", "rmse"},
             {"ignore-label", "class-axis"}});
    return all;
  }();
  return registered;
}

Objective Objective::classification(std::vector<std::string> flags) {
  flags.emplace_back("class-axis");
  return {TargetKind::kClass,
          {"accuracy", "top5", "f1", "precision", "recall", "iou", "perplexity"},
          std::move(flags)};
}

Objective Objective::regression(std::vector<std::string> flags) {
  flags.emplace_back("target-transform");
  return {TargetKind::kReal, {"mae", "rmse", "rank_top1", "rank_top5"}, std::move(flags)};
}

const Objective& objective_of(const LossConfig& loss) {
  if (const Objective* objective = objectives().find(loss.name)) return *objective;
  throw InputError("there is no loss " + loss.name);
}

void check_targets(const LossConfig& loss, const Schema& schema, const Batch& batch) {
  const Objective& objective = objective_of(loss);
  if (schema.may_lack_targets && !objective.takes("ignore-label")) {
    if (const auto row = row_with_missing_target(schema, batch, {&schema.ignored_label, 1}))
      throw InputError(fmt::format(
          "row {} has a target that is missing or padded, which --loss {} cannot leave out", *row,
          loss.name));
  }
  if (!objective.range) return;
  const auto [least, most] = *objective.range;
  const int64_t per_sample = element_count(schema.target().shape);
  const auto* targets = reinterpret_cast<const float*>(batch.fields.back().data());
  for (int64_t i = 0; i < batch.samples * per_sample; ++i) {
    const float target = targets[i] / schema.fields.back().divisor;
    // A resize may round a little past the upper end.
    if (!(target < least || target > most + 1e-4F)) continue;
    throw InputError(fmt::format(
        "row {} has the target {}, but --loss {} takes {} to {}. --ignore-label leaves a value out",
        batch.rows[i / per_sample], targets[i], loss.name, least, most));
  }
}

std::optional<int64_t> row_with_missing_target(const Schema& schema, const Batch& batch,
                                               std::span<const int64_t> labels) {
  const int64_t per_sample = element_count(schema.target().shape);
  const auto find = [&]<typename T>(T /*type*/, auto is_missing) -> std::optional<int64_t> {
    const std::span values(reinterpret_cast<const T*>(batch.fields.back().data()),
                           batch.samples * per_sample);
    const auto found = std::ranges::find_if(values, is_missing);
    if (found == values.end()) return std::nullopt;
    return batch.rows[(found - values.begin()) / per_sample];
  };
  if (schema.target().dtype == DType::kInt64)
    return find(int64_t{}, [&](int64_t label) { return std::ranges::count(labels, label) > 0; });
  if (schema.target().dtype != DType::kFloat32 || !schema.may_lack_targets) return std::nullopt;
  return find(float{}, [](float value) { return std::isnan(value); });
}

}  // namespace stint
