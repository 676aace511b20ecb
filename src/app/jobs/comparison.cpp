#include "app/jobs/comparison.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <map>

#include "base/text.hpp"
#include "checkpoint/recovery.hpp"
#include "checkpoint/store.hpp"
#include "data/data_identity.hpp"
#include "metrics/metrics_log.hpp"
#include "run/options.hpp"
#include "run/run_record.hpp"
#include "train/run_state.hpp"
#include "train/weights_file.hpp"

namespace stint {
namespace {

/// What a run has computed, by step and then by name. None depends on the ranks or on time.
using Results = std::map<int64_t, std::map<std::string, Json>>;

struct ComparedRun {
  Path path;
  Checkpoint latest;
  RunRecord record;
  Results results = {};

  int64_t step() const { return latest.manifest.position.step; }
};

Checkpoint furthest_whole(FileSystem& files, const Path& run) {
  if (!is_folder(run)) throw InputError("no such directory: " + run.string());
  for (const Position& position : list_checkpoints(files, run)) {
    Checkpoint found;
    const Path directory = run / kCheckpointsFolder / position.name();
    if (!refusal_of([&] { found = verify_checkpoint(files, directory, position); })) return found;
  }
  throw InputError(run.string() + " is no run directory that has a whole checkpoint");
}

void note_record(const Json& record, Results& results) {
  const auto event = field_of<std::string>(record, "event");
  const auto step = field_of<int64_t>(record, "step");
  // What came after this step is computed again, perhaps with other settings.
  if (event == "start") results.erase(results.upper_bound(step), results.end());
  if (event == "lane")
    results[step + 1]["the first lane's digest"] = record.value("digest", Json());
  const bool is_step = event == "step" || event == "early";
  if (!is_step && event != "validation" && event != "epoch") return;
  for (const auto& item : record.items()) {
    const std::string& name = item.key();
    if (is_step ? name == "loss" || name == "lr" || name == "grad_norm"
                : name == "val_loss" || (name == "train_loss" && !record.contains("partial")))
      results[step][name] = item.value();
  }
}

ComparedRun read_run(FileSystem& files, const Path& path) {
  const Checkpoint latest = furthest_whole(files, path);
  ComparedRun run{path, latest,
                  RunRecord::parse(files.read_text(latest.directory / kRunFile, kMaxStateBytes))};
  if (files.exists(path / kMetricsFile))
    for_each_record(*files.open(path / kMetricsFile), [&](const Json& record, std::string_view) {
      note_record(record, run.results);
    });
  return run;
}

/// The checksum of each tensor, also of those that the file has left out.
std::map<std::string, std::string> tensor_digests(const Path& checkpoint) {
  const WeightFiles weights(checkpoint / kModelFile);
  std::map<std::string, std::string> digests;
  for (const auto& [name, digest] : weights.left_out()) digests[name] = split(digest, ':').back();
  for (const auto& [name, reader] : weights.tensors()) {
    std::vector<std::byte> bytes(reader->entries().at(name).bytes.size());
    reader->read_bytes(name, 0, bytes);
    digests[name] = checksum_of(bytes);
  }
  return digests;
}

/// Empty if the checkpoints of that name have the same weights.
std::string weights_difference(const ComparedRun& a, const ComparedRun& b, const std::string& own,
                               const std::string& other) {
  auto first = tensor_digests(a.path / kCheckpointsFolder / own);
  auto second = tensor_digests(b.path / kCheckpointsFolder / other);
  for (const auto& [name, digest] : second) first.try_emplace(name);
  std::vector<std::string> names;
  for (const auto& [name, digest] : first) {
    if (second[name] != digest) names.push_back(name);
  }
  return names.empty() ? "" : "the weights differ in " + short_list(names, 4);
}

struct Parting {
  std::optional<int64_t> last_equal;
  std::optional<int64_t> step;
  std::string what;
};

Parting find_parting(FileSystem& files, const ComparedRun& a, const ComparedRun& b) {
  std::map<int64_t, std::vector<std::string>> differences;
  for (const auto& [step, values] : a.results) {
    const auto others = b.results.find(step);
    for (const auto& [name, value] : values) {
      if (others == b.results.end() || !others->second.contains(name)) continue;
      std::vector<std::string>& found = differences[step];
      if (const Json& other = others->second.at(name); other != value)
        found.push_back(
            fmt::format("{} is {} and {}", name, setting_text(value), setting_text(other)));
    }
  }
  std::map<int64_t, std::pair<std::string, std::string>> saved;
  for (const Position& own : list_checkpoints(files, a.path)) {
    if (own.step <= a.step()) saved[own.step].first = own.name();
  }
  for (const Position& own : list_checkpoints(files, b.path)) {
    if (own.step <= b.step() && saved.contains(own.step)) saved[own.step].second = own.name();
  }
  std::erase_if(saved, [](const auto& both) { return both.second.second.empty(); });
  if (a.step() == b.step())
    saved[a.step()] = {a.latest.manifest.position.name(), b.latest.manifest.position.name()};
  for (const auto& [step, names] : saved) differences[step];
  Parting parting;
  for (auto& [step, found] : differences) {
    if (found.empty() && saved.contains(step))
      found.push_back(weights_difference(a, b, saved[step].first, saved[step].second));
    std::erase(found, "");
    if (!found.empty())
      return {parting.last_equal, step, fmt::format("{}", fmt::join(found, "; "))};
    parting.last_equal = step;
  }
  return parting;
}

void add_differences(const char* kind, Json a, Json b, std::vector<std::string>& lines) {
  for (const auto& item : b.items()) a[item.key()];
  for (const auto& item : a.items()) {
    if (item.value() != b[item.key()])
      lines.push_back(fmt::format("{}: {} is {} and {}", kind, item.key(),
                                  setting_text(item.value()), setting_text(b[item.key()])));
  }
}

/// Those that shape the result. One that is newer than the run had its default.
Json shaping_settings(const RunRecord& record) {
  const Json all = comparable_settings(record);
  Json settings = settings_of(TrainConfig());
  for (const Option& option : train_options()) {
    if (all.contains(option.name)) settings[option.name] = all[option.name];
    const bool is_limit = option.name == "epochs" || option.name == "max-steps";
    if (option.resume.role != Role::kResult && !is_limit) settings.erase(option.name);
  }
  settings["init-weights"] =
      record.init_weights.empty() ? Json() : Json(record.init_weights.substr(0, 12));
  return settings;
}

}  // namespace

Comparison compare_runs(FileSystem& files, const Path& first, const Path& second) {
  const ComparedRun a = read_run(files, first);
  const ComparedRun b = read_run(files, second);
  const Parting parting = find_parting(files, a, b);
  const std::string agreed = parting.last_equal
                                 ? fmt::format("They agree up to step {}", *parting.last_equal)
                                 : "They have no earlier step's results in common";
  Comparison result{!parting.step && a.step() == b.step(), {}};
  if (parting.step) {
    result.lines = {fmt::format("The runs differ at step {}: {}", *parting.step, parting.what)};
    if (parting.step > 1) result.lines.push_back(agreed);
  } else if (result.is_same) {
    result.lines = {
        fmt::format("The runs are the same: their records agree, and so do their "
                    "weights at step {}, bit for bit",
                    a.step())};
  } else {
    result.lines = {fmt::format("The runs are at different steps, {} and {}", a.step(), b.step()),
                    agreed};
  }
  add_differences("setting", shaping_settings(a.record), shaping_settings(b.record), result.lines);
  for (const char* side : {"training", "validation"}) {
    if (const auto difference = data_difference(a.record.data, b.record.data, side))
      result.lines.push_back("data, from the first to the second: " + *difference);
  }
  add_differences("machine", a.record.machine, b.record.machine, result.lines);
  return result;
}

}  // namespace stint
