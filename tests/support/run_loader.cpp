// Runs the loader without a model, for tests and benchmarks. It takes one JSON object of settings,
// and prints one that says what it read and how long that took. If `output` is set, it writes the
// samples to OUTPUT.inputs and OUTPUT.targets.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/clock.hpp"
#include "base/log.hpp"
#include "data/loader.hpp"
#include "sources/run_data.hpp"

namespace stint {
namespace {

DataRequest request_from(const Json& settings) {
  DataRequest request;
  DataConfig& config = request.config;
  for (const auto& [name, value] : {std::pair{"data_path", &config.path},
                                    {"val_path", &config.val_path},
                                    {"input", &config.input},
                                    {"target", &config.target},
                                    {"labels", &config.labels},
                                    {"label_order", &config.label_order},
                                    {"target_path", &config.target_path},
                                    {"sample_axis", &config.sample_axis},
                                    {"channels", &config.channels},
                                    {"transforms", &config.transforms},
                                    {"val_transforms", &config.val_transforms}}) {
    *value = settings.value(name, *value);
  }
  if (config.val_path.empty()) config.val_fraction = 0;
  config.memory_budget = settings.value("memory_budget", config.memory_budget);
  if (settings.value("real", false)) request.kind = TargetKind::kReal;
  if (settings.contains("fill")) config.fill = settings["fill"].get<double>();
  if (settings.contains("raw_values")) config.raw_values = true;
  if (settings.contains("ignore_label"))
    request.ignore_label = settings["ignore_label"].get<int64_t>();
  return request;
}

void run(const Json& settings) {
  log::silence();
  const SoloWorld solo;
  const RunData data = load_run_data(solo.world, request_from(settings), [] {});
  const Dataset& dataset = settings.contains("val_path") ? data.validation : data.train;
  const Sampler sampler({.samples = dataset.size(),
                         .batch_size = 64,
                         .shuffle = settings.value("shuffle", false),
                         .seed = settings.value("seed", 0),
                         .blocks = dataset.window_rows > 0 ? dataset.blocks : nullptr,
                         .window_rows = dataset.window_rows});
  std::unique_ptr<WritableFile> inputs;
  std::unique_ptr<WritableFile> targets;
  if (const std::string output = settings.value("output", ""); !output.empty()) {
    inputs = posix_file_system().create(output + ".inputs");
    targets = posix_file_system().create(output + ".targets");
  }
  const Stopwatch stopwatch;
  Loader loader(dataset, sampler, {0, 1}, settings.value("workers", 0));
  int64_t samples = 0;
  for (int64_t step = 0; step < settings.value("epochs", 1) * sampler.steps_per_epoch(); ++step) {
    const Batch& batch = loader.next();
    if (!batch.skipped.empty()) throw InputError(batch.skipped.front().reason);
    samples += batch.samples;
    if (!inputs) continue;
    inputs->append(batch.fields.front().span().first(batch.samples * data.schema.input().bytes()));
    targets->append(batch.fields.back().span().first(batch.samples * data.schema.target().bytes()));
  }
  const auto describe = [](const TensorSpec& row) {
    return Json{{"dtype", name_of(row.dtype)}, {"shape", row.shape}};
  };
  fmt::print("{}\n", json_text({{"samples", samples},
                                {"seconds", stopwatch.seconds()},
                                {"inputs", describe(data.schema.input())},
                                {"targets", describe(data.schema.target())}}));
}

}  // namespace
}  // namespace stint

int main(int argc, char** argv) {
  try {
    stint::run(stint::parse_json(argc == 2 ? argv[1] : ""));
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 2;
  }
}
