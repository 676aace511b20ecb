#include <fmt/format.h>

#include "app/cli/train_flags.hpp"
#include "app/infer/inference.hpp"
#include "app/jobs/run_status.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "io/table.hpp"
#include "run/path_expansion.hpp"

namespace stint {
namespace {

const OwnFlag kCheckpointFlag{
    "checkpoint", "NAME",
    "best, latest, a checkpoint's name or its path; else best, if there is one"};
const std::vector<OwnFlag> kEvalFlags{kCheckpointFlag, {"json", "", "Print only a JSON object"}};
const std::vector<OwnFlag> kPredictFlags{
    kCheckpointFlag,
    {"o,output", "FILE", "The file to make: CSV if it ends in .csv, and else HDF5"}};

constexpr const char* kSharedHelp =
    R"(
Settings come from the checkpoint, and train flags override them, such as --ranks, --device
and --batch-size. With --data-path, all of that data is used, and otherwise the run's
validation data. With --init-weights, give the model's flags or a --config.

Examples:
)";

int infer(const std::string& command, const Arguments& arguments, const std::vector<OwnFlag>& own,
          const std::function<void(const World&, const ParsedFlags&, InferenceRequest)>& work) {
  ParsedFlags flags;
  const auto read = [&] {
    if (!arguments.empty() && !arguments.front().starts_with('-'))
      throw InputError(fmt::format("did you mean --run-dir {}?", arguments.front()));
    flags = parse_flags(arguments, own);
    TrainConfig given;
    for (const auto& [option, value] : flags.train.flags) {
      try {
        option->set(given, value, "");
      } catch (const InputError& error) {
        throw InputError(fmt::format("--{} {}", option->name, error.what()));
      }
    }
    if (given.dry_run) throw InputError(command + " has no --dry-run");
    if (command == "predict" && !flags.text("output"))
      throw InputError("name the file to make: stint predict ... -o FILE.h5");
    return given;
  };
  return run_on_ranks(command, arguments, read, [&](const World& world, const TrainConfig&) {
    for (auto& [option, value] : flags.train.flags) {
      if (option->name == "run-dir")
        value = world.all().from_root([&] { return best_run_in(expand_home(value)); });
    }
    work(world, flags, {flags.train, flags.text("checkpoint").value_or("")});
    return ExitCode::kFinished;
  });
}

}  // namespace

std::string eval_help() {
  return flags_help("eval", "(--run-dir DIR | --init-weights FILE) [train flags]",
                    "Print the loss and the metrics of trained weights.", kEvalFlags, false) +
         kSharedHelp +
         "  stint eval --run-dir runs/mlp\n"
         "  stint eval --ranks 2 --run-dir runs/mlp --checkpoint latest --data-path test.h5\n";
}

int eval_command(const Arguments& arguments) {
  const auto work = [](const World& world, const ParsedFlags& flags,
                       const InferenceRequest& request) {
    if (flags.text("json")) log::silence(log::Level::kInfo);
    const Json result = evaluate(world, request);
    if (!world.all().is_root()) return;
    if (flags.text("json")) return fmt::print("{}\n", json_text(result, 2));
    std::vector<Row> rows;
    for (const auto& item : result.items())
      rows.push_back({item.key(), setting_text(item.value())});
    print_table(rows);
  };
  return infer("eval", arguments, kEvalFlags, work);
}

std::string predict_help() {
  return flags_help("predict", "(--run-dir DIR | --init-weights FILE) -o FILE [train flags]",
                    "Write a model's outputs to HDF5 or CSV, in input order. No targets are "
                    "needed. If it is\nstopped, the same command goes on.",
                    kPredictFlags, false) +
         kSharedHelp + "  stint predict --run-dir runs/mlp --data-path new.h5 -o scores.h5\n";
}

int predict_command(const Arguments& arguments) {
  const auto work = [](const World& world, const ParsedFlags& flags, InferenceRequest request) {
    request.needs_targets = false;
    predict(world, request, std::filesystem::absolute(flags.text("output").value_or("")));
  };
  return infer("predict", arguments, kPredictFlags, work);
}

}  // namespace stint
