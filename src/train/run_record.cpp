#include "stint/train/run_record.hpp"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "stint/base/log.hpp"
#include "stint/base/version.hpp"
#include "stint/config/options.hpp"
#include "stint/data/data_identity.hpp"
#include "stint/engine/compute_settings.hpp"
#include "stint/kernels/products.hpp"

namespace stint {
namespace {

struct Change {
  /// Any of these allows it. Messages give the first.
  std::vector<std::string> names;
  std::string text;
};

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
    if (option.role != Role::kResult || before == now[option.name]) continue;
    Change change{{option.name}, was_and_is(option.name, before, now[option.name])};
    if (option.name == "global-batch-size") {
      if (lanes_in(saved) == lanes_in(now)) continue;  // It only follows batch-size.
      change.names.insert(change.names.end(), {"grad-accum", "batch-size"});
      if (saved.at("grad-accum") != now["grad-accum"]) {
        change.text +=
            ", since " + was_and_is("grad-accum", saved.at("grad-accum"), now["grad-accum"]);
      }
    }
    // These are resolved from others, and change with them.
    if (option.name == "model-config" || option.name == "eval-model")
      change.names.emplace_back("model");
    if ((option.name == "eps" || option.name == "weight-decay") &&
        saved.at("optimizer") != now["optimizer"])
      change.names.emplace_back("optimizer");
    if (option.group == "Data" && (before.is_null() || now[option.name].is_null())) {
      change.names.emplace_back("data");
    }
    changes.push_back(std::move(change));
  }
  return changes;
}

/// A model file counts by what it computes, wherever it lies.
Json comparable_settings(const RunRecord& record) {
  Json settings = record.settings;
  for (const auto& item : record.graphs.items())
    settings[item.key()] = fmt::format("the graph {:.12}", setting_text(item.value()));
  return settings;
}

std::vector<Change> all_changes(const RunRecord& saved, const RunRecord& now) {
  std::vector<Change> changes =
      setting_changes(comparable_settings(saved), comparable_settings(now));
  if (const auto difference = data_difference(saved.data, now.data)) {
    changes.push_back({{"data", "data-path", "val-path"}, *difference});
    for (const Change& change : changes) {
      const std::string& name = change.names.front();
      if (name == "num-samples" || name.ends_with("input") || name.ends_with("target") ||
          name == "val-fraction" || name == "split-by" || name == "loss") {
        changes.back().names.push_back(name);
      }
    }
  }
  if (!now.init_weights.empty() && now.init_weights != saved.init_weights) {
    changes.push_back({{"init-weights"},
                       fmt::format("init-weights was {} and is {}, with other contents",
                                   setting_text(saved.settings.value("init-weights", Json())),
                                   setting_text(now.settings["init-weights"]))});
  }
  return changes;
}

void warn_of_other_machine(const Json& saved, const Json& now) {
  std::vector<std::string> differences;
  for (const auto& item : now.items()) {
    const Json before = saved.value(item.key(), Json());
    if (before != item.value()) differences.push_back(was_and_is(item.key(), before, item.value()));
  }
  if (differences.empty()) return;
  log::warn("training goes on, but may no longer match an untouched run bit for bit: {}",
            fmt::join(differences, "; "));
}

/// With Stint's library, if this is a user's program.
std::string program_checksum() {
  FileSystem& files = posix_file_system();
  std::string checksum = checksum_of(*files.open("/proc/self/exe"));
  Dl_info home{};
  if (::dladdr(reinterpret_cast<void*>(&program_checksum), &home) == 0 ||
      !Path(home.dli_fname).filename().string().starts_with("libstint.so")) {
    return checksum;
  }
  return checksum_of(bytes_of(checksum + checksum_of(*files.open(home.dli_fname))));
}

}  // namespace

std::string RunRecord::text() const {
  Json fields{{"settings", settings},
              {"data", data},
              {"init_weights", init_weights},
              {"machine", machine},
              {"graphs", graphs}};
  if (target) fields["target"] = {{"dtype", name_of(target->dtype)}, {"shape", target->shape}};
  if (byte_inputs) fields["byte_inputs"] = *byte_inputs;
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
  if (fields.contains("byte_inputs")) record.byte_inputs = fields["byte_inputs"].get<bool>();
  return record;
}

Json describe_machine(const TrainConfig& config, const Device& device, int ranks) {
  const std::string program = program_checksum();
  Json machine{{"build", fmt::format("{} ({:.8}) with libtorch {} and oneDNN {}", version(),
                                     program, libtorch_version(), kernels::onednn_version())},
               {"processor", device.kind()}};
  if (!device.is_gpu()) machine["threads"] = config.threads.value_or(1);
  if (device.is_gpu()) machine["cuDNN"] = cudnn_version();
  if (device.is_gpu() && config.allow_nondeterministic) machine["--allow-nondeterministic"] = true;
  if (config.sync_bn) machine["ranks under --sync-bn"] = ranks;
  if (config.reduce == "native") machine["ranks under --reduce native"] = ranks;
  return machine;
}

std::set<std::string> check_resume(const RunRecord& saved, const RunRecord& now,
                                   const std::vector<std::string>& allowed) {
  const std::vector<Change> changes = all_changes(saved, now);
  std::string refused;
  std::vector<std::string> refused_names;
  for (const Change& change : changes) {
    if (std::ranges::find_first_of(change.names, allowed) != change.names.end()) continue;
    refused += "\n  " + change.text;
    refused_names.push_back(change.names.front());
  }
  if (!refused.empty()) {
    throw InputError(
        fmt::format("this launch differs from the checkpoint that it would resume:{}\nUndo that, "
                    "choose another "
                    "--run-dir, or go on with --allow-change {}",
                    refused, fmt::join(refused_names, ",")));
  }
  std::set<std::string> changed;
  for (const Change& change : changes) {
    log::warn("going on with an allowed change: {}", change.text);
    changed.insert(change.names.front());
  }
  // Naming the schedule lets it take its horizon from the present limits.
  if (std::ranges::count(allowed, "schedule") > 0) changed.insert("schedule");
  warn_of_other_machine(saved.machine, now.machine);
  return changed;
}

}  // namespace stint
