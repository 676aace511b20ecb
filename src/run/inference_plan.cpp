#include <fmt/format.h>

#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "data/source.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/inference_plan.hpp"
#include "run/lane_plan.hpp"
#include "run/options.hpp"
#include "train/flat_model.hpp"

namespace stint {
namespace {

void warn_of_other_data(const DataPlan& plan) {
  const RunRecord& record = plan.saved;
  if (plan.start && !plan.uses_all_data) {
    std::optional<std::string> difference =
        data_difference(record.data, parse_json(plan.data.identity));
    for (const Option& option : train_options()) {
      const Json saved = record.settings.value(option.name, Json());
      if (option.resume.has(kSplits) && saved != option.get(plan.config))
        difference = fmt::format("its --{} was {}", option.name, setting_text(saved));
    }
    if (difference) {
      log::warn(
          "this may not be the run's validation split, and may hold rows that it trained on: {}",
          *difference);
    }
  }
  if (record.byte_inputs == !plan.data.byte_inputs)
    log::warn("only bytes are divided by 255, so {} are and {} are not",
              plan.data.byte_inputs ? "these inputs" : "the run's inputs",
              plan.data.byte_inputs ? "the run's" : "these");
}

void give_blank_targets(RunData& data, TensorSpec target) {
  data.validation.source = with_blank_targets(data.validation.source, target);
  data.schema.target() = std::move(target);
}

/// Bare weights do not say what they were trained on. This makes the outputs of a built-in model as
/// many as the file's last layer has.
void fit_outputs_to_weights(DataPlan& plan, Device& device, bool has_blank_targets) {
  Schema& schema = plan.data.schema;
  const SafetensorsReader file(posix_file_system(), plan.weights_file);
  const FlatModel model({plan.config, schema, device, /*validates=*/true}, 1);
  const std::string name = model.head() + ".weight";
  const auto stored = file.entries().find(name);
  const auto own = std::ranges::find(model.state_dict(), name, &TensorRef::name);
  if (stored == file.entries().end() || own == model.state_dict().end() ||
      stored->second.shape.empty() || stored->second.shape == own->spec.shape)
    return;
  const int64_t width = stored->second.shape.front();
  if (schema.classes > 0) {
    schema.classes = std::max(schema.classes, width);
  } else if (has_blank_targets) {
    give_blank_targets(plan.data, {schema.target().dtype, {width}});
  }
}

}  // namespace

RunPlan plan_inference(const World& world, Device& device, StartPlan start, bool needs_targets) {
  TrainConfig& config = start.config;
  config.precision = resolve_precision(config.precision, device);
  if (!config.global_batch_size) config.global_batch_size = world.all().size() * config.batch_size;
  if (!config.threads) config.threads = share_of_cores(world);
  config.patience.reset();
  config.sync_bn = false;
  const Objective& objective = objective_of(config.loss);
  // A model with its own loss takes targets, so their shape must be known.
  const bool blank =
      !needs_targets && start.uses_all_data && (!objective.is_models_own() || start.saved.target);

  const Phase loading("loading data");
  DataRequest request = data_request(start, device);
  if (blank) request.kind = TargetKind::kNone;
  DataPlan plan = plan_data(std::move(start), load_run_data(world, request, stop_if_signalled));
  RunData& data = plan.data;
  if (data.validation.size() == 0)
    throw AgreedError("the run has no validation data: give --data-path", ExitCode::kBadInput);
  warn_of_other_data(plan);
  if (blank) {
    const bool has_classes = objective.targets == TargetKind::kClass;
    data.schema.classes = request.config.num_classes.value_or(has_classes ? 1 : 0);
    give_blank_targets(data, plan.saved.target.value_or(
                                 TensorSpec{has_classes ? DType::kInt64 : DType::kFloat32, {}}));
  }
  // Before the model is built, since the data's shape explains weights that do not fit.
  log::info("{} of {}, with {}", counted(data.validation.size(), "sample"),
            data.schema.inputs_text(), plan.weights_file.string());
  if (!plan.saved.target && !is_model_file(plan.config.model.name) &&
      data.schema.target().shape.empty()) {
    const Phase building("building the model");
    world.all().agree([&] { fit_outputs_to_weights(plan, device, blank); });
  }
  return {std::move(plan)};
}

}  // namespace stint
