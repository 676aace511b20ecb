#include "run/inference_plan.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/phase.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "data/source.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/lane_plan.hpp"
#include "run/options.hpp"
#include "train/flat_model.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

/// Other held-out rows than the run's own would be rows that it trained on.
void check_split(const DataPlan& plan) {
  const RunRecord& record = plan.saved;
  if (!plan.start || plan.uses_all_data) return;
  const Json settings = settings_of(plan.config);
  std::optional<std::string> difference;
  if (plan.config.data.path != kSyntheticPath || plan.config.data.val_path.empty())
    difference = data_difference(record.data, parse_json(plan.data.identity), "training",
                                 leeways_between(record.settings, settings));
  for (const Option& option : train_options()) {
    const Json saved = record.settings.value(option.name, Json());
    if (option.resume.has(kSplits) && saved != settings[option.name])
      difference = fmt::format("its --{} was {}", option.name, setting_text(saved));
  }
  if (!difference) return;
  throw AgreedError(fmt::format("this is not the run's validation split, and may hold rows that it "
                                "trained on: {}. Give no flags for the split to use the run's own, "
                                "or --data-path alone to use all of other data",
                                *difference),
                    ExitCode::kBadInput);
}

void give_blank_targets(RunData& data, TensorSpec target) {
  data.validation.source = with_blank_targets(data.validation.source, target);
  data.schema.target() = std::move(target);
  data.schema.fields.back().divisor = 1;
}

/// Bare weights do not say what they were trained on. This makes the outputs of a built-in model as
/// many as the file's last layer has.
void fit_outputs_to_weights(DataPlan& plan, Device& device, bool has_blank_targets) {
  Schema& schema = plan.data.schema;
  const WeightFiles files(plan.weights_file);
  const FlatModel model({plan.config, schema, device, /*validates=*/true, Use::kEvaluate}, 1);
  const std::string name = model.head() + ".weight";
  const auto stored = std::ranges::find(
      files.tensors(), name, [](const auto& entry) { return unwrapped_name(entry.first); });
  const auto own = std::ranges::find(model.state_dict(), name, &TensorRef::name);
  if (stored == files.tensors().end() || own == model.state_dict().end()) return;
  const Shape& shape = files.shape_of(stored->first);
  if (shape.empty() || shape == own->spec.shape) return;
  const int64_t width = shape.front();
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
  config.patience = config.val_every = std::nullopt;
  config.val_first = false;
  config.sync_bn = false;
  const Objective& objective = objective_of(config.loss);
  const Phase loading("loading data");
  DataRequest request = data_request(start, device);
  bool blank = !needs_targets && start.uses_all_data && !objective.is_models_own();
  std::optional<RunData> loaded;
  if (!blank) {
    try {
      loaded = load_run_data(world, request, stop_if_signalled);
    } catch (const AgreedError& error) {
      // A model with its own loss is given targets, so zeros can stand in only if their shape is
      // known.
      blank = !needs_targets && start.uses_all_data && start.saved.target &&
              error.code() == ExitCode::kBadInput;
      if (!blank) throw;
      log::info("going on without targets: {}", error.what());
    }
  }
  if (blank) request.kind = TargetKind::kNone;
  if (!loaded) loaded = load_run_data(world, request, stop_if_signalled);
  if (!needs_targets)
    std::tie(start.config.metrics, start.config.best_metric) =
        std::pair(std::vector<std::string>(), "val_loss");
  DataPlan plan = plan_data(std::move(start), std::move(*loaded));
  RunData& data = plan.data;
  if (data.validation.size() == 0)
    throw AgreedError("the run has no validation data: give --data-path", ExitCode::kBadInput);
  check_split(plan);
  for (const std::string& note : data.notes) log::info("{}", note);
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
  return {std::move(plan),
          {},
          0,
          needs_targets ? Use::kEvaluate : (blank ? Use::kPredictWithoutTargets : Use::kPredict)};
}

}  // namespace stint
