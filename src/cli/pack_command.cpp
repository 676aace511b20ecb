#include <fmt/format.h>
#include <unistd.h>
#include <cxxopts.hpp>
#include <nlohmann/json.hpp>

#include "stint/base/text.hpp"
#include "stint/cli/commands.hpp"
#include "stint/comm/world.hpp"
#include "stint/data/pack.hpp"
#include "stint/preempt/signals.hpp"

namespace stint {
namespace {

cxxopts::Options make_parser() {
  cxxopts::Options parser("stint pack", "Rewrite HDF5 data as shuffled shards that stream well.");
  const auto text = [](const char* fallback) {
    return cxxopts::value<std::string>()->default_value(fallback);
  };
  auto add = parser.custom_help("SOURCE -o DIR [flags]").set_width(100).add_options();
  add("o,output", "New folder for the shards", cxxopts::value<std::string>(), "DIR");
  add("input", "Dataset of inputs; guessed if it is clear", cxxopts::value<std::string>(), "NAME");
  add("target", "Dataset of targets; guessed if it is clear", cxxopts::value<std::string>(),
      "NAME");
  add("sample-axis", "auto, first or last", text("auto"), "NAME");
  add("shard-size", "Values per shard, before compression", text("256M"), "SIZE");
  add("seed", "Chooses the order", text("0"), "N");
  add("no-shuffle", "Keep the order of the rows");
  return parser;
}

std::pair<IndexRequest, PackConfig> read_flags(const Arguments& arguments) {
  std::vector<const char*> words{"stint pack"};
  for (const std::string& argument : arguments) words.push_back(argument.c_str());
  try {
    const auto flags = make_parser().parse(static_cast<int>(words.size()), words.data());
    const auto text = [&](const char* name) {
      return flags[name].count() > 0 || flags[name].has_default() ? flags[name].as<std::string>()
                                                                  : "";
    };
    if (flags.unmatched().size() != 1 || text("output").empty()) {
      throw InputError(
          "give one source, with quotes around a glob, and a folder: stint pack SOURCE -o DIR");
    }
    const std::string axis = text("sample-axis");
    if (axis != "auto" && axis != "first" && axis != "last")
      throw InputError("--sample-axis must be auto, first or last");
    const Path output =
        std::filesystem::weakly_canonical(std::filesystem::absolute(text("output")) / "");
    const PackConfig config{
        output.has_filename() ? output : output.parent_path(), !flags["no-shuffle"].as<bool>(),
        parse_integer(text("seed")).value_or(-1), parse_size(text("shard-size")).value_or(0)};
    if (config.seed < 0) throw InputError("--seed must be a whole number of 0 or more");
    if (config.shard_bytes <= 0)
      throw InputError("--shard-size must be a size with its unit, such as 256M");
    return {{flags.unmatched().front(), {text("input"), text("target"), axis}}, config};
  } catch (const cxxopts::exceptions::exception& error) {
    throw InputError(error.what());
  }
}

void stop_if_signalled() {
  if (received_signal() != 0)
    throw Error("stopped by a signal; nothing was written", ExitCode::kRunAgain);
}

/// A bar on a terminal, and a line for each tenth in a log.
void show_progress(double before, double now) {
  constexpr int kWidth = 40;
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
  auto [request, config] = read_flags(arguments);
  if (std::filesystem::exists(config.output) &&
      !(std::filesystem::is_directory(config.output) && std::filesystem::is_empty(config.output))) {
    throw InputError(config.output.string() + " exists: choose a new or empty folder");
  }
  const SoloWorld solo;
  request.kind = TargetKind::kAsStored;
  const auto index = std::make_shared<const ShardIndex>(
      index_shards(solo.world.all(), request, Json(), stop_if_signalled));
  double shown = 0;
  const int64_t shards = pack(index, config, [&](double share) {
    stop_if_signalled();
    show_progress(std::exchange(shown, share), share);
  });
  fmt::print("Wrote {} in {} to {}\n", counted(index->rows(), "row"), counted(shards, "shard"),
             config.output.string());
  return 0;
}

}  // namespace stint
