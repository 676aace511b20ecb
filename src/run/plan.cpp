#include "run/plan.hpp"

#include <fmt/format.h>

#include "base/log.hpp"
#include "base/phase.hpp"
#include "preempt/stop_watcher.hpp"
#include "run/lane_plan.hpp"
#include "run/model_files.hpp"
#include "run/options.hpp"
#include "run/rewind.hpp"
#include "train/run_state.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

/// A resume does not need the file, and only compares it if it is still there.
std::string init_weights_checksum(const Communicator& ranks, const StartPlan& plan) {
  const std::string& path = plan.config.init_weights;
  return ranks.from_root([&]() -> std::string {
    if (path.empty() || (plan.start && !leads_anywhere(path))) return "";
    try {
      return WeightFiles(path).checksum();
    } catch (const InputError& error) {
      throw InputError(fmt::format("--init-weights: {}", error.what()));
    }
  });
}

void check_changes(RunPlan& plan) {
  const TrainConfig& config = plan.config;
  std::vector<std::string> allowed = config.allow_change;
  // What is derived may change with its source. A script's `freeze` sums up all that trains.
  if (std::ranges::count(allowed, "data") > 0 && !config.given.contains("val-fraction") &&
      config.data.window)
    allowed.emplace_back("val-fraction");
  if (std::ranges::count(allowed, "train-only") > 0 && config.is_script())
    allowed.emplace_back("freeze");
  try {
    plan.resets = check_resume(plan.saved, plan.record, allowed);
  } catch (const InputError&) {
    // These may explain it.
    for (const std::string& note : plan.data.notes) log::info("{}", note);
    throw;
  }
  if (plan.saved.graphs != plan.record.graphs) plan.record.class_axis.clear();
  if (config.rewind_to.empty() || plan.recovery.rewound || (plan.resets & kAnyChange) == 0 ||
      !plan.start ||
      was_rewound_to(posix_file_system(), config.run_dir, plan.start->manifest.position))
    return;
  throw InputError(fmt::format(
      "the run has gone back to {} before, and the settings have changed since. Leave --rewind-to "
      "out to go on from {}, or remove .rewinds in the run directory to go back again",
      config.rewind_to, plan.start->manifest.position.name()));
}

}  // namespace

StartPlan plan_start(const World& world, const Device& device, TrainConfig config) {
  const Communicator& ranks = world.all();
  FileSystem& files = posix_file_system();
  const std::optional<Recovery> rewind =
      config.rewind_to.empty() ? std::nullopt : plan_rewind(ranks, files, config);
  StartPlan plan{{}, rewind ? *rewind : recover_run(ranks, files, config.run_dir)};
  plan.start = plan.recovery.checkpoint;
  if (!plan.start && !config.resume.empty() && config.resume != config.run_dir)
    plan.start = find_checkpoint(ranks, files, config.resume);
  ranks.on_root([&] {
    plan.history = LaunchHistory::read(files, config.run_dir);
    if (const auto& own = plan.recovery.checkpoint; own && !config.resume.empty()) {
      if (config.rewind_to.empty()) check_resume_path(files, config, *own, plan.history);
      log::info("--resume is passed over: the run directory has a checkpoint of its own");
    }
    if (plan.start || !plan.history.has_saved) return;
    throw RunDirectoryError(
        fmt::format("no checkpoint in {} is usable: its {} shows that it had some, and they are "
                    "gone. Restore one from a copy, or start again in another --run-dir",
                    config.run_dir, kMetricsFile));
  });
  if (plan.start) plan.saved = read_run_record(ranks, *plan.start);
  plan_lanes_and_threads(world, files, plan.start ? &plan.saved.settings : nullptr, config);
  // A run keeps what `mixed` first meant, so that it can move between CPUs and GPUs.
  const Json earlier = plan.saved.settings.value("precision", Json());
  if (config.precision == "mixed" && (earlier == "fp16" || earlier == "bf16") &&
      std::ranges::count(config.allow_change, "precision") == 0)
    config.precision = earlier;
  config.precision = resolve_precision(config.precision, device);
  plan.config = std::move(config);
  return plan;
}

DataRequest data_request(const StartPlan& plan, const Device& device) {
  const TrainConfig& config = plan.config;
  return {.config = config.data,
          .kind = objective_of(config.loss).targets,
          .lanes = config.lanes(),
          .earlier_identity = json_text(plan.saved.data),
          .validates_all = plan.uses_all_data,
          .for_gpu = device.is_gpu(),
          .ignore_label = config.loss.ignore_label,
          .has_unit_targets = objective_of(config.loss).range.has_value(),
          .shuffles = !config.no_shuffle};
}

DataPlan plan_data(StartPlan start, RunData data) {
  start.config.data = data.resolved;
  const TrainConfig& config = start.config;
  if (data.validation.size() == 0 && (config.patience || config.val_every || config.val_first)) {
    const char* steps = config.val_every ? "val-every" : "val-first";
    throw AgreedError(
        fmt::format("--{} needs validation data", config.patience ? "patience" : steps),
        ExitCode::kBadInput);
  }
  // A script thins out each of its sets itself.
  if (!config.is_script()) data.validation.most = config.val_samples;
  const Shape& target = data.schema.target().shape;
  for (const std::string& name : start.config.reported_metrics()) {
    if (find_metric(name)->needs != Metric::Needs::kOneTarget || element_count(target) == 1)
      continue;
    throw AgreedError(
        fmt::format("metrics such as {} need one target per sample, but the data has {}", name,
                    shape_text(target)),
        ExitCode::kBadInput);
  }
  return {std::move(start), std::move(data)};
}

RunPlan plan_model(const Communicator& ranks, const Device& device, DataPlan earlier) {
  RunPlan plan{std::move(earlier)};
  const Json graphs = find_model_files(ranks, plan.config);
  const std::string machine = ranks.from_root(
      [&] { return json_text(describe_machine(plan.config, device, ranks.size())); });
  plan.record = {settings_of(plan.config),
                 parse_json(plan.data.identity),
                 init_weights_checksum(ranks, plan),
                 parse_json(machine),
                 graphs,
                 plan.data.schema.target(),
                 plan.saved.class_axis,
                 backend_spec().objects ? backend_spec().objects() : Json::object()};
  if (ranks.any(plan.record.machine["processor"] != device.kind())) {
    log::warn(
        "the ranks run on different kinds of {}, so another layout of the ranks may give other "
        "bits",
        device.is_gpu() ? "GPU" : "CPU");
  }
  if (!plan.start) return plan;
  ranks.agree([&] { check_changes(plan); });
  plan.record.init_weights = plan.saved.init_weights;
  return plan;
}

RunPlan plan_run(const World& world, const Device& device, TrainConfig config,
                 const std::function<RunData(DataRequest)>& load) {
  StartPlan start;
  timed_step(world.all(), "looking for a checkpoint",
             [&] { start = plan_start(world, device, std::move(config)); });
  RunData data;
  timed_step(world.all(), "loading data", [&] { data = load(data_request(start, device)); });
  const Phase phase("checking the model and the settings");
  return plan_model(world.all(), device, plan_data(std::move(start), std::move(data)));
}

RunRecord read_run_record(const Communicator& ranks, const Checkpoint& checkpoint) {
  const std::string text = share_checkpoint_text(ranks, posix_file_system(), checkpoint, kRunFile);
  RunRecord record;
  ranks.agree([&] { reading_checkpoint(checkpoint, [&] { record = RunRecord::parse(text); }); });
  return record;
}

std::string resolve_precision(const std::string& precision, const Device& device) {
  if (precision != "mixed") return precision;
  return device.is_gpu() ? "fp16" : "bf16";
}

void timed_step(const Communicator& ranks, const char* name, const std::function<void()>& step) {
  const Phase phase(name);
  const Stopwatch stopwatch;
  ranks.agree(stop_if_signalled);
  step();
  log::info("start-up: {} took {:.2f} s", name, stopwatch.seconds());
}

}  // namespace stint
