#include "run/options.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "run/value_types.hpp"
#include "sources/program_sources.hpp"

namespace stint {
namespace {

using namespace values;

/// Collects options under the current group's title.
class Table {
 public:
  void group(std::string title) { group_ = std::move(title); }

  /// `names` is the option's name, then its aliases. `members` lead from the config to its field.
  template <typename T, typename... Members>
  void add(std::string_view names, const ResumeRule& resume, const Type<T>& type, std::string help,
           Members... members) {
    const auto field = [=](auto& config) -> auto& { return (config.*....*members); };
    const auto get = [=](const TrainConfig& config) -> Json {
      const std::optional<T> value = field(config);
      return value ? type.print(*value) : Json();
    };
    const auto set = [=](TrainConfig& config, const Json& value, const Path& base) {
      field(config) = type.read(value, base);
    };
    std::vector<std::string> aliases = split(names, ' ');
    const std::string name = aliases.front();
    aliases.erase(aliases.begin());
    options_.push_back(
        {name, aliases, group_, type.placeholder, std::move(help), resume, set, get});
  }

  std::vector<Option> take() { return std::move(options_); }

 private:
  std::string group_;
  std::vector<Option> options_;
};

using C = TrainConfig;
using enum Role;

/// For an option that changes which rows are read, or how.
ResumeRule reading(uint32_t leeway, uint32_t traits = 0) {
  return ResumeRule(kResult, kScores, traits).with_leeway(leeway);
}

ResumeRule naming(uint32_t side) { return ResumeRule(kFree, 0, kNamesData).with_leeway(side); }

void add_data(Table& table) {
  using D = DataConfig;
  table.group("Data");
  table.add("data-path", naming(kInTraining), data_path(),
            "HDF5, images or tokens: a file, folder, glob or brace range; or `synthetic`", &C::data,
            &D::path);
  table.add("val-path", naming(kInValidation), data_path(), "Validation data, given the same way",
            &C::data, &D::val_path);
  table.add("target-path", naming(kInTraining), path("PATH"),
            "Files or pictures with the targets, if --data-path has only inputs", &C::data,
            &D::target_path);
  table.add("val-target-path", naming(kInValidation), path("PATH"), "The same for --val-path",
            &C::data, &D::val_target_path);
  table.add("val-fraction", reading(kOtherSides, kSplits), fraction(),
            "Share of the training data to hold out: 0.2 unless validation data is named; 0 for no "
            "validation",
            &C::data, &D::val_fraction);
  table.add("split-seed", reading(0, kSplits), integer(0), "Chooses the held-out samples", &C::data,
            &D::split_seed);
  table.add("split-by", reading(kOtherChunks, kSplits),
            choice({"sample", "block", "shard", "tail"}),
            "What is held out together, or `tail` for the end, as is usual for tokens", &C::data,
            &D::split_by);
  table.add("sample-axis", reading(0), choice({"auto", "first", "last", "file"}),
            "The axis that counts the samples, or `file` for one in each file", &C::data,
            &D::sample_axis);
  table.add("input", reading(kOtherInputs | kInTraining), name(),
            "Dataset of inputs in each file, or several with commas; guessed if it is clear",
            &C::data, &D::input);
  table.add("target", reading(kOtherTargets | kInTraining), name(),
            "Dataset of targets in each file; guessed if it is clear", &C::data, &D::target);
  table.add("val-input", reading(kOtherInputs | kOtherSides | kInValidation).following("input"),
            name(), "Dataset of validation inputs; without --val-path, in the training files",
            &C::data, &D::val_input);
  table.add("val-target", reading(kOtherTargets | kInValidation).following("target"), name(),
            "Dataset of validation targets", &C::data, &D::val_target);
  table.add("num-samples", reading(kOtherLength, kSplits), integer(1),
            "Use only the first N samples; the size of synthetic data, else 10000", &C::data,
            &D::num_samples);
  table.add("fill", reading(kOtherInputs | kOtherTargets), any_number(),
            "Stands for a missing input, and for whatever was never written", &C::data, &D::fill);
  table.add("raw-values", reading(kOtherInputs | kOtherTargets), on_or_off(),
            "Take numbers as they are stored: no unpacking, no division by 255, and NaN too",
            &C::data, &D::raw_values);
}

void add_tokens(Table& table) {
  using D = DataConfig;
  const ResumeRule cutting = reading(kOtherInputs | kOtherLength, kSplits);
  table.add("window", cutting, integer(1, int64_t{1} << 24U),
            "Read the files as tokens, N to a sample, each with the next as its target", &C::data,
            &D::window);
  table.add(
      "token-type", cutting,
      choice({"auto", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"}),
      "Of a raw file of tokens; a .txt file is taken as uint8", &C::data, &D::token_type);
}

void add_labels(Table& table) {
  using D = DataConfig;
  table.add("labels", naming(kInTraining), path("FILE"),
            "The training images' labels: NPY with one for each, or CSV with their names", &C::data,
            &D::labels);
  table.add("val-labels", naming(kInValidation), path("FILE"),
            "The same for the images of --val-path", &C::data, &D::val_labels);
  table.add("label-order", kFree, choice({"auto", "natural", "sorted"}),
            "Of the images in an NPY file, and of classes by name; natural has 2 before 10",
            &C::data, &D::label_order);
  table.add("class-names", kFree, names(), "The classes' names from 0 on, in place of their order",
            &C::data, &D::class_names);
  table.add("num-classes", kResult, integer(1, kMostClasses),
            "Number of classes, else the largest label + 1; of tokens, the vocabulary", &C::data,
            &D::num_classes);
}

void add_batches(Table& table) {
  using D = DataConfig;
  table.add("transforms", {kResult, kScores}, transforms(),
            "For training samples, as in resize:256x256,random-crop:224x224,flip:0.5", &C::data,
            &D::transforms);
  table.add("val-transforms", {kResult, kScores}, transforms(),
            "For validation samples: --transforms without their randomness, or `none`", &C::data,
            &D::val_transforms);
  table.add("channels", {kResult, kScores}, choice({"auto", "first", "last", "none"}),
            "The axis of an HDF5 sample that counts channels", &C::data, &D::channels);
  table.add("max-bad-images", kFree, integer(0, 1'000'000),
            "Images that do not decode and may be skipped", &C::max_bad_images);
  table.add("num-workers", kFree, integer(0, 256), "Threads per rank that prepare batches ahead",
            &C::num_workers);
  table.add("memory-budget", kFree, size(), "Memory for data on each node; more is streamed",
            &C::data, &D::memory_budget);
  table.add("drop-last", kResult, on_or_off(), "Leave out an epoch's short last step",
            &C::drop_last);
  table.add("no-shuffle", kResult, on_or_off(), "Train in file order", &C::no_shuffle);
}

void add_model(Table& table) {
  table.group("Model");
  table.add("model", kResult, model(), "The network; a file is a .pt2 export or TorchScript",
            &C::model, &ModelConfig::name);
  table.add("eval-model", {kResult, kScores, 0, "model"}, path("FILE"),
            "A .pt2 model again, exported after eval(), for validation", &C::model,
            &ModelConfig::eval_file);
  table.add("model-config", {kResult, 0, 0, "model"}, map_or_file(),
            "YAML file of the model's options; in a config, also a map", &C::model,
            &ModelConfig::options);
  table.add("init-weights", {kFree, 0, kOnlyAtStart}, path("FILE"),
            "Safetensors file of weights to start from", &C::init_weights);
  table.add("new-head", {kResult, 0, kOnlyAtStart}, on_or_off(),
            "Take all but the last layer from --init-weights", &C::new_head);
  table.add("skip-weights", {kResult, 0, kOnlyAtStart}, names(),
            "Modules or globs to leave out of --init-weights", &C::skip_weights);
  table.add("freeze", {kResult, kNewOptimizerState}, names(), "Modules or globs that do not train",
            &C::model, &ModelConfig::freeze);
  table.add("train-only", {kResult, kNewOptimizerState}, names(), "Freeze all but these", &C::model,
            &ModelConfig::train_only);
  table.add("bn-momentum", kResult, fraction(),
            "How far a step moves batch norm's running statistics", &C::model,
            &ModelConfig::bn_momentum);
  table.add("sync-bn", kResult, on_or_off(),
            "Batch norm across ranks; another rank count then changes the result", &C::sync_bn);
}

void add_loss(Table& table) {
  using L = LossConfig;
  table.group("Loss");
  table.add("loss", ResumeRule(kResult, kScores | kTrainMeter).with_leeway(kOtherTargetType),
            choice(objectives().names()),
            "The loss; bce takes logits, and `model` is the model's own", &C::loss, &L::name);
  table.add("label-smoothing", {kResult, kScores}, fraction(), "For cross-entropy", &C::loss,
            &L::label_smoothing);
  table.add("ignore-label", ResumeRule(kResult, kScores).with_leeway(kOtherTargets),
            integer(-(int64_t{1} << 24U), int64_t{1} << 53U),
            "A target that the loss and the metrics leave out, such as 255 or -100", &C::loss,
            &L::ignore_label);
  table.add("class-weights", {kResult, kScores}, weights(), "For cross-entropy: one for each class",
            &C::loss, &L::class_weights);
  table.add("class-axis", {kResult, kScores}, choice({"auto", "first", "last"}),
            "Where a sample's output has its classes", &C::loss, &L::class_axis);
  table.add("huber-delta", {kResult, kScores}, positive(),
            "Where huber turns from square to linear", &C::loss, &L::huber_delta);
  table.add("target-transform", {kResult, kScores}, choice({"none", "signed-log"}),
            "For regression; signed-log is sign(x) * log(1 + |x|)", &C::loss, &L::target_transform);
  table.add("metrics", kFree, names(),
            "Such as accuracy, top5, f1, precision, recall, iou, perplexity, mae and rmse; else "
            "accuracy or mae",
            &C::metrics);

  table.group("Batch");
  table.add("batch-size", kResult, integer(1, int64_t{1} << 30U), "Samples per lane",
            &C::batch_size);
  table.add("grad-accum", kFree, integer(1, kMostLanes), "Lanes per rank of the first launch",
            &C::grad_accum);
  table.add("global-batch-size", kResult, integer(1),
            "Samples per step, a multiple of --batch-size; it overrides --grad-accum",
            &C::global_batch_size);
}

void add_optimizer(Table& table) {
  using O = OptimizerConfig;
  using S = ScheduleConfig;
  table.group("Optimizer");
  table.add("optimizer", {kResult, kOptimizerState}, choice(optimizer_names()), "The update rule",
            &C::optimizer, &O::name);
  table.add("lr", kResult, non_negative(), "Learning rate", &C::schedule, &S::lr);
  table.add("scale-lr", kResult, on_or_off(), "Multiply --lr by the lanes", &C::schedule,
            &S::scale_lr);
  table.add("weight-decay", {kResult, 0, 0, "optimizer"}, non_negative(),
            "Else 0, or 0.01 for adamw", &C::optimizer, &O::weight_decay);
  table.add("no-bias-decay", kResult, on_or_off(), "No weight decay on biases and norms",
            &C::optimizer, &O::no_bias_decay);
  table.add("momentum", {kResult, kNewOptimizerState}, fraction(), "SGD's momentum", &C::optimizer,
            &O::momentum);
  table.add("betas", kResult, fraction_pair(), "Decay rates of the moments", &C::optimizer,
            &O::betas);
  table.add("eps", {kResult, 0, 0, "optimizer"}, non_negative(), "Else 1e-8, or 1e-6 for lamb",
            &C::optimizer, &O::eps);
  table.add("clip-grad-norm", kResult, positive(), "Largest norm of a step's whole gradient",
            &C::optimizer, &O::clip_grad_norm);
  table.add("schedule", {kResult, kSchedule, kResetsWhenNamed}, choice(schedule_names()),
            "How the rate falls; cosine is by epoch", &C::schedule, &S::name);
  table.add("warmup-steps", kResult, integer(0), "Steps over which the rate rises linearly",
            &C::schedule, &S::warmup_steps);
  table.add("decay-epochs", kResult, integer(1), "Epochs between the drops of --schedule step",
            &C::schedule, &S::decay_epochs);
  table.add("decay-factor", kResult, fraction(), "What each drop multiplies the rate by",
            &C::schedule, &S::decay_factor);
  table.add("decay-steps", kResult, integer(1),
            "The last steps, over which wsd falls; else a fifth of all", &C::schedule,
            &S::decay_steps);
  table.add("min-lr", kResult, non_negative(), "The rate that a schedule falls to", &C::schedule,
            &S::min_lr);
  table.add("ema", kResult, fraction(),
            "Decay of an average of the weights, saved as ema.safetensors", &C::ema);
}

void add_validation(Table& table) {
  table.group("Validation");
  table.add("val-every", kFree, integer(1),
            "Validate every N steps and at the end, and not after each epoch", &C::val_every);
  table.add("val-first", kFree, on_or_off(), "Also validate before the first step", &C::val_first);
  table.add("val-samples", {kResult, kScores}, integer(1), "Use at most N samples, spread evenly",
            &C::val_samples);
  table.add("val-batch-size", {kResult, kValidationPass}, integer(1, int64_t{1} << 30U),
            "Samples per lane in validation, else --batch-size", &C::val_batch_size);
}

void add_script(Table& table) {
  using S = ScriptConfig;
  table.group("Python script");
  table.add("script-path", kFree, path("FILE"), "What SCRIPT.py on the command line sets",
            &C::script, &S::path);
  table.add("script-args", kFree, words(), "What the words after SCRIPT.py set", &C::script,
            &S::arguments);
  table.add("args", kFree, words(), "More words for the script, as from a sweep", &C::script,
            &S::more_arguments);
  table.add("script-copy", kLaunch, path("FILE"),
            "Run this copy in place of the script, as submit does", &C::script, &S::copy);
}

void add_device(Table& table) {
  table.group("Device");
  table.add("device", kFree, choice({"auto", "cpu", "cuda"}),
            "Where to compute; auto takes a GPU for each rank if there are any", &C::device);
  table.add("precision", kResult, choice({"fp32", "bf16", "fp16", "mixed"}),
            "Autocast over fp32 weights; mixed is fp16 on a GPU and else bf16", &C::precision);
  table.add("tf32", kResult, on_or_off(), "Let a GPU round the operands of fp32 matmuls", &C::tf32);
  table.add("allow-nondeterministic", kFree, on_or_off(),
            "Let a GPU use kernels that are not repeatable, which gives up the same bits",
            &C::allow_nondeterministic);
  table.add("reduce", kResult, choice({"ordered", "native"}),
            "How gradients are summed; native gives up the same bits after a resume", &C::reduce);
  table.add("bucket-size", kFree, size(),
            "Bytes of gradients that are sent together, else about 25M", &C::bucket_size);
  table.add("ranks gpus", kLaunch, integer(1, 4096),
            "Start this many ranks on this machine; Ctrl-C saves and stops", &C::ranks);
  table.add("threads", kFree, integer(1, 1024),
            "Compute threads per rank, else the first launch's share of the cores", &C::threads);
  table.add("seed", kResult, integer(0), "Seeds the weights, the order and dropout", &C::seed);
}

void add_limits(Table& table) {
  table.group("Run limit");
  table.add("epochs", kFree, integer(1), "Epochs: 10 if no other limit is given", &C::epochs);
  table.add("max-steps", kFree, integer(1), "Optimizer steps", &C::max_steps);
  table.add("max-run-time", kFree, duration(), "Training time over all launches", &C::max_run_time);
  table.add("patience", kFree, integer(1), "Validations with no new best", &C::patience);
  table.add("max-bad-steps", kFree, integer(1), "Steps in a row that are not finite (exit 4)",
            &C::max_bad_steps);
  table.add("max-failed-launches", kFree, integer(1),
            "Launches in a row that crash or hang before they save (exit 1)",
            &C::max_failed_launches);

  table.group("Launch limit");
  table.add("time-limit", kFree, duration(), "Time since it started, less room for the last save",
            &C::time_limit);
  table.add("stop-after-steps", kLaunch, integer(1), "Steps of its own", &C::stop_after_steps);
  table.add("restarts", kLaunch, integer(0),
            "Launches in place after a crash or a hang: 3 in the batch scripts, and else 0",
            &C::restarts);
  table.add("hang-timeout", kFree, duration(0.1), "Time with no progress", &C::hang_timeout);
}

void add_saving(Table& table) {
  table.group("Saving");
  table.add("run-dir save-dir checkpoint-dir", kFree, path("DIR"),
            "Holds the run's checkpoints and metrics", &C::run_dir);
  table.add("resume load-dir", kFree, path("PATH"),
            "Checkpoint or run to start from, if the run directory has none", &C::resume);
  table.add("rewind-to", kLaunch, name(),
            "Go back to this checkpoint of the run, once, and set the later ones aside",
            &C::rewind_to);
  table.add("allow-change", kLaunch, names(),
            "Settings, or `data`, that may differ from the checkpoint's", &C::allow_change);
  table.add("save-steps", kFree, integer(1), "Also save every N steps or validation rounds",
            &C::save_steps);
  table.add("save-time", kFree, duration_or_auto(),
            "Time between saves; `auto` spends about 1% on saving, or more after kills",
            &C::save_time);
  table.add("save-interval", kFree, integer(1), "Keep every Nth epoch's checkpoint for good",
            &C::save_interval);
  table.add("save-weights", kFree, choice({"all", "trainable"}),
            "`trainable` leaves frozen weights out, and knows them by their hashes",
            &C::save_weights);
  table.add("keep-last", kFree, integer(1), "Recent checkpoints to keep", &C::keep_last);
  table.add("best-metric", kFree, name(),
            "Decides `best` and --patience: val_ and the name of a metric", &C::best_metric);

  table.add("best-mode", kFree, choice({"auto", "min", "max"}),
            "Whether that is better low or high, if its name does not tell", &C::best_mode);
  table.group("Logging");
  table.add("log-interval", kFree, integer(1), "Steps between log lines and `step` records",
            &C::log_interval);
  table.add("log-dir", kFree, path("DIR"),
            "For TensorBoard, else tensorboard/ in the run directory", &C::log_dir);
  table.add("no-progress", kLaunch, on_or_off(), "Plain lines on a terminal too", &C::no_progress);
  table.add("dry-run", kLaunch, on_or_off(), "Check everything, print the plan, and write nothing",
            &C::dry_run);
}

}  // namespace

const std::vector<Option>& train_options() {
  static const std::vector<Option> options = [] {
    Table table;
    for (const auto add :
         {add_data, add_tokens, add_labels, add_batches, add_model, add_loss, add_optimizer,
          add_validation, add_device, add_limits, add_saving, add_script})
      add(table);
    return table.take();
  }();
  return options;
}

bool Option::is_path(const Json& value) const {
  if (!value.is_string()) return false;
  if (placeholder.ends_with("|FILE")) return is_model_file(value);
  return placeholder == "FILE" || placeholder == "DIR" ||
         (placeholder == "PATH" && !names_program_source(value));
}

const Option* find_option(std::string_view name) {
  for (const Option& option : train_options()) {
    if (option.name == name || std::ranges::count(option.aliases, name) > 0) return &option;
  }
  return nullptr;
}

std::string with_dashes(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string nearest_option(std::string_view name, std::vector<std::string> known) {
  if (name == "learning-rate" || name == "learning_rate") return "lr";

  for (const Option& option : train_options()) {
    known.push_back(option.name);
    known.insert(known.end(), option.aliases.begin(), option.aliases.end());
  }
  return nearest_name(name, known);
}

Json settings_of(const TrainConfig& config) {
  Json settings = Json::object();
  for (const Option& option : train_options()) settings[option.name] = option.get(config);
  return settings;
}

Json given_settings_of(const TrainConfig& config) {
  Json settings = Json::object();
  for (const std::string& name : config.given) settings[name] = find_option(name)->get(config);
  return settings;
}

std::string setting_text(const Json& value) {
  if (value.is_null()) return "unset";
  return value.is_string() ? value.get<std::string>() : json_text(value);
}

}  // namespace stint
