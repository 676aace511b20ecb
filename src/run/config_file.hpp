#pragma once

#include <string>

#include "base/json.hpp"
#include "io/file_system.hpp"
#include "train/train_config.hpp"

/// The `config.yaml` of a run directory.
namespace stint {

inline constexpr const char* kConfigFile = "config.yaml";

std::string config_file_text(const TrainConfig& config);

/// Settings as such a file, in which no path is expanded.
std::string own_config_text(const Json& settings);

/// Whether the file exists and Stint wrote it. A user's file of the same name is never overwritten.
bool is_own_config_file(FileSystem& files, const Path& path);
/// The settings in a run's `config.yaml`, or an empty map if Stint has written none.
Json read_own_config(FileSystem& files, const Path& run);

/// The name of a run's own copy of the file that a flag gives.
std::string copy_name(const std::string& flag, const std::string& file);

}  // namespace stint
