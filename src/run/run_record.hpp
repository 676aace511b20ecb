#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "device/device.hpp"
#include "train/train_config.hpp"

namespace stint {

/// What a run is, as opposed to how far it has come: a checkpoint's `run.json`.
struct RunRecord {
  /// Every option's resolved value.
  Json settings = Json::object();
  /// See RunData::identity.
  Json data = Json::object();
  /// The checksum of `--init-weights`, or empty.
  std::string init_weights;
  /// The build, the CPU or GPU, and what else changes the bits but is not refused.
  Json machine = Json::object();
  /// The digest of each model file, by the name of its flag.
  Json graphs = Json::object();

  /// Of one sample. Earlier checkpoints lack it.
  std::optional<TensorSpec> target = std::nullopt;
  /// See `Trial::class_axis`.
  std::string class_axis = {};
  /// See `BackendSpec::objects`.
  Json objects = Json::object();

  std::string text() const;
  static RunRecord parse(std::string_view text);
};

/// A model file counts by what it computes, wherever it lies. A script's objects stand for their
/// flags.
Json comparable_settings(const RunRecord& record);

Json describe_machine(const TrainConfig& config, const Device& device, int ranks);

/// The bits of `Leeway` of each option that differs.
std::vector<uint32_t> leeways_between(const Json& saved_settings, const Json& settings);

/// Compares a launch with the checkpoint that it would resume. Throws InputError, with the old and
/// new values, for changes to the result that `allowed` does not name. Warns of those that it does
/// name, and of a different machine. Returns the bits of `Reset` that follow.
uint32_t check_resume(const RunRecord& saved, const RunRecord& now,
                      const std::vector<std::string>& allowed);

}  // namespace stint
