#include <fmt/format.h>

#include <ranges>

#include "checkpoint/store.hpp"
#include "run/config_file.hpp"
#include "run/inference_plan.hpp"
#include "train/run_state.hpp"

namespace stint {
namespace {

std::optional<std::string> flag_text(const TrainFlags& flags, std::string_view name) {
  std::optional<std::string> text;
  for (const auto& [option, value] : flags.flags) {
    if (option->name == name) text = value;
  }
  return text;
}

/// The run's copy of a model file, or else the original, whichever still has the checkpoint's
/// graph.
std::string model_file_of(const Checkpoint& checkpoint, const RunRecord& record,
                          const std::string& flag) {
  const std::string original = record.settings.at(flag);
  const Path copy = checkpoint.directory.parent_path().parent_path() / copy_name(flag, original);
  for (const Path& path : {copy, Path(original)}) {
    if (leads_anywhere(path) && record.graphs.at(flag) == backend_spec().model_file_digest(path))
      return std::filesystem::absolute(path);
  }
  throw InputError(fmt::format("neither {} nor {} is the checkpoint's model: name it with --{}",
                               copy.string(), original, flag));
}

Json inherited_settings(const Checkpoint& checkpoint, const RunRecord& record,
                        const TrainFlags& flags) {
  Json settings = record.settings;
  for (const Option& option : train_options()) {
    if (option.resume.role == Role::kLaunch) settings.erase(option.name);
  }
  for (const char* name : {"device", "init-weights", "time-limit"}) settings.erase(name);
  if (settings.at("model") == kScriptModel)
    throw InputError(
        "a Python script trained this run: use `stint.load`, and then `stint.evaluate` or "
        "`stint.predict`");
  if (flag_text(flags, "batch-size")) settings.erase("global-batch-size");
  if (flag_text(flags, "batch-size")) settings.erase("val-batch-size");
  if (flag_text(flags, "data-path") || flag_text(flags, "val-path")) settings.erase("val-samples");
  for (const auto& item : record.graphs.items()) {
    if (!flag_text(flags, item.key()) && !flag_text(flags, "model"))
      settings[item.key()] = model_file_of(checkpoint, record, item.key());
  }
  return settings;
}

TrainConfig build_config(const Json& inherited, const TrainFlags& flags) {
  ConfigBuilder builder;
  builder.add_map(inherited, kRunFile, /*is_users=*/false);
  // Nothing is trained, so validation data is all that has to be named.
  if (const auto path = flag_text(flags, "val-path"); path && inherited.empty())
    builder.add_map({{"data-path", *path}}, "", /*is_users=*/false);
  return flags.build(builder);
}

/// Returns false if the data to run on can only be had beside the training data.
bool keep_only_wanted_data(DataConfig& data, const TrainFlags& flags) {
  const auto given = [&](std::string_view name) { return flag_text(flags, name).has_value(); };
  const bool names_data = given("data-path") && !given("val-path") && !given("val-input") &&
                          !(given("val-fraction") && data.val_fraction > 0);
  if (!names_data) {
    if ((data.val_path.empty() && data.val_input.empty()) || data.val_path == kSyntheticPath)
      return false;
    if (!data.val_path.empty()) data.path = data.val_path;
    if (!data.val_input.empty())
      std::tie(data.input, data.target) = std::pair(data.val_input, data.val_target);
    data.labels = given("val-path") && !given("val-labels") ? "" : data.val_labels;
    if (!data.val_path.empty())
      data.target_path = given("val-path") && !given("val-target-path") ? "" : data.val_target_path;
  } else {
    if (!given("labels")) data.labels.clear();
    if (!given("target-path")) data.target_path.clear();
  }
  data.names_are_hints = !given("input") && !given("target") && !given("val-input");
  if (!names_data || !given("num-samples")) data.num_samples.reset();
  data.val_path = data.val_input = data.val_target = data.val_labels = data.val_target_path = "";
  data.val_fraction = 0;
  return true;
}

}  // namespace

Checkpoint pick_checkpoint(const Communicator& ranks, const Path& run, const std::string& name) {
  FileSystem& files = posix_file_system();
  if (!name.empty() && name != "best" && name != "latest") {
    const bool is_name = Position::parse(name).has_value() && !run.empty();
    const Path path = is_name ? run / kCheckpointsFolder / name : Path(name);
    ranks.on_root([&] {
      if (run.empty() || files.exists(path)) return;
      std::string names = "best, latest";
      for (const Position& position : list_checkpoints(files, run) | std::views::take(10))
        names += ", " + position.name();
      throw InputError(fmt::format("--checkpoint: there is no {}. Try {}", name, names));
    });
    return find_checkpoint(ranks, files, path, "--checkpoint");
  }
  Checkpoint latest = find_checkpoint(ranks, files, run, "--run-dir");
  const std::optional<Position> best = latest.manifest.best;
  if (name == "best" && !best)
    throw AgreedError("the run has no best checkpoint, since it has not validated",
                      ExitCode::kBadInput);
  const bool named_itself = ranks.any(ranks.is_root() && is_checkpoint_directory(files, run));
  if (!best || best == latest.manifest.position || name == "latest" ||
      (named_itself && name.empty()))
    return latest;
  const Path directory = latest.directory.parent_path() / best->name();
  try {
    return find_checkpoint(ranks, files, directory, "the best checkpoint");
  } catch (const AgreedError&) {
    if (ranks.from_root([&] { return files.exists(directory) ? "" : "gone"; }).empty()) throw;
  }
  if (find_checkpoint(ranks, files, run, "--run-dir").manifest.best != best)
    return pick_checkpoint(ranks, run, name);
  throw AgreedError(fmt::format("the best checkpoint, {}, has been removed. Restore it, or give "
                                "--checkpoint latest",
                                directory.string()),
                    ExitCode::kBadInput);
}

StartPlan choose_weights(const Communicator& ranks, const InferenceRequest& request) {
  const TrainFlags& flags = request.flags;
  StartPlan choice;
  Path run = flag_text(flags, "run-dir").value_or("");
  bool from_file = flag_text(flags, "init-weights").has_value();
  ranks.agree([&] {
    if (from_file && (!run.empty() || !request.checkpoint.empty()))
      throw InputError(
          "give the weights once: by --run-dir and --checkpoint, or by --init-weights");
    if (from_file || !run.empty() || request.checkpoint.find('/') != std::string::npos) return;
    if (flags.config_files.empty())
      throw InputError("which weights? Give --run-dir or --init-weights");
    const TrainConfig named = flags.build();
    from_file = !named.init_weights.empty() && !leads_anywhere(named.run_dir);
    run = named.run_dir;
  });
  Json inherited = Json::object();
  if (!from_file) {
    const Checkpoint& checkpoint =
        choice.start.emplace(pick_checkpoint(ranks, run, request.checkpoint));
    choice.weights_file = checkpoint.directory / kModelFile;
    choice.saved = read_run_record(ranks, checkpoint);
    inherited = parse_json(ranks.from_root(
        [&] { return json_text(inherited_settings(checkpoint, choice.saved, flags)); }));
  }
  ranks.agree([&] {
    choice.config = build_config(inherited, flags);
    if (!from_file) return;
    choice.weights_file = choice.config.init_weights;
    if (!leads_anywhere(choice.weights_file))
      throw InputError("--init-weights: there is no file " + choice.weights_file.string());
  });
  choice.uses_all_data = keep_only_wanted_data(choice.config.data, flags);
  if (flag_text(flags, "num-samples") && choice.uses_all_data && !choice.config.data.num_samples)
    throw AgreedError("--num-samples needs --data-path here", ExitCode::kBadInput);
  return choice;
}

}  // namespace stint
