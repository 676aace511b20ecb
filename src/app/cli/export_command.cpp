#include <cxxopts.hpp>
#include <fmt/format.h>

#include "app/cli/commands.hpp"
#include "app/cli/own_flags.hpp"
#include "app/infer/model_folder.hpp"
#include "app/jobs/run_status.hpp"
#include "base/text.hpp"
#include "run/inference_plan.hpp"

namespace stint {
namespace {

cxxopts::Options export_parser() {
  cxxopts::Options parser(
      "stint export",
      "Write trained weights as a folder that `from_pretrained` opens: a Hugging "
      "Face model\nwith its config, or peft's adapter. Of any other model, it has "
      "only model.safetensors.");
  const auto text = [] { return cxxopts::value<std::string>(); };
  auto add = parser.custom_help("RUN -o DIR [flags]").set_width(100).add_options();
  add("o,output", "A new or empty folder", text(), "DIR");
  add("checkpoint", "best, latest, a checkpoint's name or its path; else best, if there is one",
      text(), "NAME");
  add("ema", "Take the average of the weights");
  add("precision", "fp32, bf16 or fp16; else each weight keeps its type", text(), "NAME");
  return parser;
}

}  // namespace

std::string export_help() { return export_parser().help(); }

int export_command(const Arguments& arguments) {
  cxxopts::Options parser = export_parser();
  const cxxopts::ParseResult flags = parse_own_flags(parser, arguments);
  const auto text = [&](const char* name) {
    return flags[name].count() > 0 ? flags[name].as<std::string>() : "";
  };
  if (flags.unmatched().size() != 1 || text("output").empty())
    throw InputError("give a run and a folder: stint export RUN -o DIR");
  const FolderRequest request{new_folder(text("output")), flags["ema"].as<bool>(),
                              text("precision")};
  if (!std::set<std::string>{"", "fp32", "bf16", "fp16"}.contains(request.precision))
    throw InputError("--precision must be fp32, bf16 or fp16");
  const std::string& run = flags.unmatched().front();
  if (!is_folder(run)) throw InputError("no such directory: " + run);
  const SoloWorld solo;
  const Checkpoint checkpoint =
      pick_checkpoint(solo.world.all(), best_run_in(run), text("checkpoint"));
  const std::vector<std::string> names = write_model_folder(checkpoint, request);
  fmt::print("Wrote {} of {} to {}\n", short_list(names), checkpoint.manifest.position.name(),
             request.output.string());
  return 0;
}

}  // namespace stint
