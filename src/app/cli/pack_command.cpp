#include <cxxopts.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "app/cli/commands.hpp"
#include "app/cli/own_flags.hpp"
#include "base/text.hpp"
#include "comm/world.hpp"
#include "preempt/signals.hpp"
#include "run/options.hpp"
#include "sources/pack.hpp"

namespace stint {
namespace {

cxxopts::Options make_parser() {
  cxxopts::Options parser("stint pack",
                          "Make shuffled HDF5 shards that stream well. The sources are HDF5 files, "
                          "or image\narchives or folders, or an NPY or IDX file of inputs and then "
                          "one of targets.");
  const auto text = [](const char* fallback = nullptr) {
    const auto value = cxxopts::value<std::string>();
    return fallback != nullptr ? value->default_value(fallback) : value;
  };
  auto add = parser.custom_help("SOURCE... -o DIR [flags]").set_width(100).add_options();
  add("o,output", "New folder for the shards", text(), "DIR");
  add("shard-size", "Values per shard, before compression", text("256M"), "SIZE");
  add("seed", "Chooses the order", text("0"), "N");
  add("no-shuffle", "Keep the order of the rows");
  add("num-samples", "Take only the first N rows", text(), "N");
  add("input", "Dataset of inputs; guessed if it is clear", text(), "NAME");
  add("target", "Dataset of targets; guessed if it is clear", text(), "NAME");
  add("sample-axis", "auto, first, last or file", text("auto"), "NAME");
  add("target-path", "Files or pictures with the targets", text(), "PATH");
  add("labels", "NPY or IDX file with one label per image or row, or CSV with names", text(),
      "FILE");
  add("label-order", "Of the images in that file: natural or sorted", text("auto"), "NAME");
  add("fill", "Stands for a missing input, and for whatever was never written", text(), "X");
  add("raw-values", "Take netCDF's numbers as they are stored, and NaN too");
  add("transforms", "resize, center-crop and grayscale, to give images one size", text(), "LIST");
  add("max-bad-images", "Images that do not decode and may be left out", text("0"), "N");
  add("memory-budget", "Memory for compressed TARs", text("4G"), "SIZE");
  return parser;
}

std::pair<PackRequest, PackConfig> read_flags(const cxxopts::ParseResult& flags) {
  const auto text = [&](const char* name) {
    return flags[name].count() > 0 || flags[name].has_default() ? flags[name].as<std::string>()
                                                                : "";
  };
  const auto number = [&](const char* name, int64_t least) {
    const int64_t value = parse_integer(text(name)).value_or(-1);
    if (value >= least) return value;
    throw InputError(fmt::format("--{} must be a whole number of {} or more", name, least));
  };
  const auto size = [&](const char* name) {
    const int64_t bytes = parse_size(text(name)).value_or(0);
    if (bytes > 0) return bytes;
    throw InputError(fmt::format("--{} must be a size with its unit, such as 256M", name));
  };
  if (flags.unmatched().empty() || text("output").empty())
    throw InputError("give a source and a folder: stint pack SOURCE... -o DIR");
  // These mean what they do for `stint train`.
  TrainConfig shared;
  for (const char* name : {"input", "target", "sample-axis", "target-path", "labels", "label-order",
                           "fill", "transforms", "num-samples"}) {
    try {
      if (flags[name].count() > 0) find_option(name)->set(shared, text(name), "");
    } catch (const InputError& error) {
      throw InputError(fmt::format("--{} {}", name, error.what()));
    }
  }
  DataConfig& data = shared.data;
  data.memory_budget = size("memory-budget");
  if (flags["raw-values"].as<bool>()) data.raw_values = true;
  return {{flags.unmatched(), data, number("max-bad-images", 0)},
          {new_folder(text("output")), !flags["no-shuffle"].as<bool>(), number("seed", 0),
           size("shard-size")}};
}

void stop_if_signalled() {
  if (received_signal() != 0)
    throw Error("stopped by a signal; nothing was written", ExitCode::kRunAgain);
}

/// A bar on a terminal, and a line for each tenth in a log.
void show_progress(double before, double now) {
  constexpr int kWidth = 40;
  if (static_cast<int>(1000 * now) == static_cast<int>(1000 * before)) return;
  if (::isatty(STDERR_FILENO) != 0) {
    const std::string bar(static_cast<size_t>(now * kWidth), '#');
    fmt::print(stderr, "\r[{:<{}}] {:3.0f}%{}", bar, kWidth, 100 * now, now >= 1 ? "\n" : "");
  } else if (static_cast<int>(10 * now) > static_cast<int>(10 * before)) {
    fmt::print(stderr, "{:.0f}%\n", 100 * now);
  }
}

}  // namespace

std::string pack_help() { return make_parser().help(); }

int pack_command(const Arguments& arguments) {
  cxxopts::Options parser = make_parser();
  const auto [request, config] = read_flags(parse_own_flags(parser, arguments));
  const SoloWorld solo;
  const PackSource source = open_for_packing(solo.world, request, stop_if_signalled);
  double shown = 0;
  const Packed packed = pack(source, config, [&](double share) {
    stop_if_signalled();
    show_progress(std::exchange(shown, share), share);
  });
  fmt::print("Wrote {} in {} to {}\n", counted(packed.rows, "row"), counted(packed.shards, "shard"),
             config.output.string());
  return 0;
}

}  // namespace stint
