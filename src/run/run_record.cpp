#include "run/run_record.hpp"

#include <fmt/ranges.h>
#include <link.h>

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "base/version.hpp"
#include "data/data_identity.hpp"
#include "run/options.hpp"
#include "train/backend.hpp"

namespace stint {
namespace {

struct Change {
  /// Any of these allows it. Messages give the first.
  std::vector<std::string> names;
  std::string text;
  ResumeRule rule;
};

/// For `data`, which is no option.
const ResumeRule kDataRule{Role::kResult, kScores | kSkippedImages};

int64_t lanes_in(const Json& settings) {
  return count_from_json(settings.at("global-batch-size")) /
         std::max<int64_t>(1, count_from_json(settings.at("batch-size")));
}

std::string was_and_is(const std::string& name, const Json& before, const Json& now) {
  return fmt::format("{} was {} and is {}", name, setting_text(before), setting_text(now));
}

std::vector<Change> setting_changes(const Json& saved, const Json& now) {
  const Json defaults = settings_of(TrainConfig{});
  std::vector<Change> changes;
  for (const Option& option : train_options()) {
    // An option that is newer than the checkpoint had its default then.
    const Json before = saved.value(option.name, defaults[option.name]);
    if (option.resume.role != Role::kResult || before == now[option.name]) continue;
    Change change{{option.name}, was_and_is(option.name, before, now[option.name]), option.resume};
    if (option.name == "global-batch-size") {
      if (lanes_in(saved) == lanes_in(now)) continue;  // It only follows batch-size.
      change.names.insert(change.names.end(), {"grad-accum", "batch-size"});
      if (saved.at("grad-accum") != now["grad-accum"]) {
        change.text +=
            ", since " + was_and_is("grad-accum", saved.at("grad-accum"), now["grad-accum"]);
      }
    }
    const std::string& leader = option.resume.follows;
    if (!leader.empty() && saved.at(leader) != now[leader]) change.names.push_back(leader);
    if (option.group == "Data" && (before.is_null() || now[option.name].is_null())) {
      change.names.emplace_back("data");
    }
    changes.push_back(std::move(change));
  }
  return changes;
}

std::vector<Change> all_changes(const RunRecord& saved, const RunRecord& now) {
  std::vector<Change> changes =
      setting_changes(comparable_settings(saved), comparable_settings(now));
  const std::vector<uint32_t> leeways = leeways_between(saved.settings, now.settings);
  for (const auto& [side, other] :
       {std::pair{"training", kInValidation}, {"validation", kInTraining}}) {
    const auto difference = data_difference(saved.data, now.data, side, leeways);
    if (!difference) continue;
    Change data{{"data"}, *difference, kDataRule};
    // Without a path of its own, the validation data lies in the training files.
    const bool has_one_path =
        now.settings["val-path"].is_null() && saved.settings.at("val-path").is_null();
    for (const Option& option : train_options()) {
      if (option.resume.has(kNamesData) &&
          ((option.resume.leeway & other) == 0 || (has_one_path && option.name == "data-path")))
        data.names.push_back(option.name);
    }
    changes.push_back(std::move(data));
  }
  if (!now.init_weights.empty() && now.init_weights != saved.init_weights) {
    changes.push_back({{"init-weights"},
                       fmt::format("init-weights was {} and is {}, with other contents",
                                   setting_text(saved.settings.value("init-weights", Json())),
                                   setting_text(now.settings["init-weights"])),
                       find_option("init-weights")->resume});
  }
  return changes;
}

void warn_of_other_machine(const Json& saved, const Json& now) {
  std::vector<std::string> differences;
  for (const auto& item : now.items()) {
    const Json before = saved.value(item.key(), Json());
    // A script need not import the same packages in each launch.
    if (before.is_null() && item.key().starts_with("package ")) continue;
    if (before != item.value()) differences.push_back(was_and_is(item.key(), before, item.value()));
  }
  if (differences.empty()) return;
  log::warn("training goes on, but may no longer match an untouched run bit for bit: {}",
            fmt::join(differences, "; "));
}

/// Covers the program, and Stint's libraries that it has loaded.
std::string program_checksum() {
  std::set<std::string> paths{"/proc/self/exe"};
  ::dl_iterate_phdr(
      [](dl_phdr_info* loaded, size_t /*size*/, void* found) {
        if (Path(loaded->dlpi_name).filename().string().starts_with("libstint"))
          static_cast<std::set<std::string>*>(found)->insert(loaded->dlpi_name);
        return 0;
      },
      &paths);
  // In an order that does not depend on where they are installed.
  std::set<std::string> checksums;
  for (const std::string& path : paths)
    checksums.insert(checksum_of(*posix_file_system().open(path)));
  return checksum_of(bytes_of(fmt::format("{}", fmt::join(checksums, ""))));
}

}  // namespace

std::string RunRecord::text() const {
  Json fields{{"settings", settings},
              {"data", data},
              {"init_weights", init_weights},
              {"machine", machine},
              {"graphs", graphs}};
  if (target) fields["target"] = {{"dtype", name_of(target->dtype)}, {"shape", target->shape}};
  if (!class_axis.empty()) fields["class_axis"] = class_axis;
  if (!objects.empty()) fields["objects"] = objects;
  return json_text(fields, 1) + "\n";
}

RunRecord RunRecord::parse(std::string_view text) {
  const Json fields = parse_json(text);
  RunRecord record{fields.at("settings"), fields.at("data"), fields.at("init_weights"),
                   fields.at("machine"), fields.value("graphs", Json::object())};
  for (const DType dtype : {DType::kUInt8, DType::kInt64, DType::kFloat32}) {
    if (fields.contains("target") && fields["target"].at("dtype") == name_of(dtype))
      record.target = {dtype, fields["target"].at("shape").get<Shape>()};
  }
  record.objects = fields.value("objects", Json::object());
  record.class_axis = fields.value("class_axis", "");
  return record;
}

Json comparable_settings(const RunRecord& record) {
  Json settings = record.settings;
  for (const auto& item : record.graphs.items())
    settings[item.key()] = fmt::format("the graph {:.12}", setting_text(item.value()));
  settings.update(record.objects);
  return settings;
}

Json describe_machine(const TrainConfig& config, const Device& device, int ranks) {
  const BackendSpec& backend = backend_spec();
  Json machine{
      {"build", fmt::format("{} ({:.8}) with {}", version(), program_checksum(), backend.name)},
      {"processor", device.kind()}};
  if (!device.is_gpu()) machine["threads"] = config.threads.value_or(1);
  if (backend.libraries) machine.update(Json(backend.libraries(device)));
  if (device.is_gpu() && config.allow_nondeterministic) machine["--allow-nondeterministic"] = true;
  if (config.sync_bn) machine["ranks under --sync-bn"] = ranks;
  if (config.reduce == "native") machine["ranks under --reduce native"] = ranks;
  return machine;
}

std::vector<uint32_t> leeways_between(const Json& saved_settings, const Json& settings) {
  std::vector<uint32_t> leeways;
  for (const Change& change : setting_changes(saved_settings, settings))
    leeways.push_back(change.rule.leeway);
  return leeways;
}

uint32_t check_resume(const RunRecord& saved, const RunRecord& now,
                      const std::vector<std::string>& allowed) {
  const std::vector<Change> changes = all_changes(saved, now);
  std::string refused;
  std::vector<std::string> refused_names;
  for (const Change& change : changes) {
    if (std::ranges::find_first_of(change.names, allowed) != change.names.end()) continue;
    refused += "\n  " + change.text;
    if (std::ranges::count(refused_names, change.names.front()) == 0)
      refused_names.push_back(change.names.front());
  }
  if (!refused.empty()) {
    throw InputError(
        fmt::format("this launch differs from the checkpoint that it would resume:{}\n"
                    "Undo that, choose another --run-dir, or go on with --allow-change {}",
                    refused, fmt::join(refused_names, ",")));
  }
  uint32_t resets = 0;
  for (const Change& change : changes) {
    log::warn("going on with an allowed change: {}", change.text);
    resets |= change.rule.resets | kAnyChange;
    if (change.rule.has(kOnlyAtStart))
      log::warn(
          "--{} is passed over: it is for a new run, and this one goes on from its checkpoint",
          change.names.front());
  }
  for (const std::string& name : allowed) {
    const Option* option = find_option(name);
    // That is `data`. An image may have been repaired, which its identity need not show.
    if (option == nullptr) resets |= kSkippedImages;
    if (option != nullptr && option->resume.has(kResetsWhenNamed)) resets |= option->resume.resets;
  }
  warn_of_other_machine(saved.machine, now.machine);
  return resets;
}

}  // namespace stint
